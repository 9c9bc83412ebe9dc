// Attention in one step. Heads are read where they lie, and a block of scores never leaves the cache.
#pragma once

#include <optional>

#include "kernels/attention/layout.hpp"
#include "kernels/product/float_product.hpp"

namespace plait::kernels {

class Attention {
 public:
  using Layout = AttentionLayout;

  /// The layout has no window.
  Attention(const Machine& machine, const Layout& layout);
  bool takes_pieces() const { return scores_.takes_pieces() || mix_.takes_pieces(); }
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, const AttentionTensors& tensors) const;

 private:
  /// The product by a head's keys, or by its values, which each task packs.
  class HeadProduct {
   public:
    /// Multiplies up to a block's rows by what was packed.
    struct Packed {
      void multiply(ConstRows left, int64_t rows, Rows out, std::byte* scratch) const {
        product.multiply({{left}, panels, out}, rows, 0, product.size().columns, scratch);
      }
      const FloatProduct& product;
      const void* panels;
    };

    HeadProduct(const Machine& machine, const Layout& layout, const StridedMatrix& right);
    const ProductSize& size() const { return on_floats_.size(); }
    bool takes_pieces() const { return on_pieces_.has_value(); }
    int64_t packed_floats() const;
    size_t scratch_bytes() const { return on_pieces_ ? on_pieces_->scratch_bytes() : 0; }
    Packed pack(const float* right, float* room) const;

   private:
    const SimdTarget* simd_;
    StridedMatrix right_;
    int64_t floats_;  // of the panels of floats, behind which lie the pieces
    FloatProduct on_floats_;
    std::optional<FloatProduct> on_pieces_;
  };

  /// A task's scratch memory, once it has packed a group's keys and values.
  struct Room {
    HeadProduct::Packed keys, values;
    Rows scores;
    std::byte* for_products;
  };

  void attend(const AttentionTensors& tensors, const Layout::Offsets& head, const Room& room, int64_t first,
              int64_t rows) const;

  const SimdTarget* simd_;
  Layout layout_;
  HeadProduct scores_, mix_;
  int64_t score_stride_;
  int64_t task_rows_ = 0, block_rows_ = 0;  // queries that a task takes, and that it scores at once
  int64_t task_members_ = 0;                // the heads of one group that a task takes
};

}  // namespace plait::kernels
