// Attention in one step. Heads are read where they lie, and a block of scores never leaves the cache.
#pragma once

#include <optional>

#include "kernels/loops.hpp"
#include "kernels/product/float_product.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

class Attention {
 public:
  struct Layout {
    LoopNest<5> heads;  ///< strides of the queries, keys, values, mask and output
    int64_t queries = 0;
    StridedMatrix keys, values;  ///< without their data; keys are [depth, positions]
    int64_t query_stride = 0, mask_stride = 0, out_stride = 0;
    float scale = 1;
    bool nan_to_zero = false;
    std::optional<float> fill;  ///< a mask of this or less replaces the score

    /// Makes zeros of the scores that the mask replaces, so that adding it leaves the mask, whatever they
    /// were.
    void clear_replaced(Rows scores, ConstRows mask, int64_t rows) const;
  };

  struct Tensors {
    const float *queries, *keys, *values, *mask;  ///< the mask may be null
    float* out;
  };

  Attention(const Machine& machine, const Layout& layout);
  double flops() const { return scores_.size().flops() + mix_.size().flops(); }
  bool takes_pieces() const { return scores_.takes_pieces() || mix_.takes_pieces(); }
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, const Tensors& tensors) const;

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

  const SimdTarget* simd_;
  Layout layout_;
  HeadProduct scores_, mix_;
  int64_t score_stride_;
  int64_t task_rows_ = 0, block_rows_ = 0;  // queries that a task takes, and that it scores at once
};

}  // namespace plait::kernels
