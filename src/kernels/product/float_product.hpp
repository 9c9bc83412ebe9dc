// Matrix products in float32, with a packed right factor and an epilogue: on the vector kernel, or on pieces
// where the machine has a matrix unit that is faster.
#pragma once

#include <optional>

#include "kernels/product/piece_product.hpp"

namespace plait::kernels {

/// FloatMicroKernel::multiply_thin for a plain product of any depth, with neither bias nor residual.
void multiply_unpacked(const SimdTarget& simd, PanelProduct product, RightSteps steps);

class FloatProduct {
 public:
  /// With the default form it stays on the vector kernel, and needs no scratch memory.
  FloatProduct(const Machine& machine, const ProductSize& size, PanelForm form = {});

  bool takes_pieces() const { return split_.has_value(); }
  const BlockedProduct& blocks() const { return split_ ? split_->blocks() : vector_blocks_; }
  const ProductSize& size() const { return vector_blocks_.size(); }
  /// Of one group's right factor.
  Panels panels(const void* data) const {
    return {*simd_, form_, size().taps * size().depth, size().columns, data};
  }
  size_t scratch_bytes() const;
  /// See BlockedProduct::with_rows.
  FloatProduct with_rows(int64_t rows) const;

  /// Computes every block. `source(group, row)` gives the operands from that row on.
  void run(const Parallel& parallel, FunctionRef<Operands(int64_t group, int64_t row)> source) const;

  /// On this thread alone: the first `rows` rows, and the columns from `first` to `last`.
  void multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last,
                std::byte* scratch = nullptr) const;

 private:
  void multiply_vectors(const Operands& operands, int64_t rows, int64_t first, int64_t last,
                        std::byte* scratch) const;

  const SimdTarget* simd_;
  PanelForm form_;
  BlockedProduct vector_blocks_;
  std::optional<SplitProduct> split_;
};

}  // namespace plait::kernels
