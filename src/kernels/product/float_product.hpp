// Matrix products in float32, with a packed right factor and an epilogue that the micro-kernel applies.
#pragma once

#include <span>

#include "kernels/product/blocked_product.hpp"

namespace plait::kernels {

/// What is done to each sum before it is stored, in this order.
struct Epilogue {
  const float* bias = nullptr;  ///< one per column, padded to whole vectors; or null
  ConstRows residual;
  Activation activation;
};

/// Some rows of one group's product, from its column 0.
struct Operands {
  Left left;
  const float* panels = nullptr;
  Rows out;
  Epilogue epilogue;
  bool is_bottom = false;  ///< these are the last rows, after which the panels are not read again
  /// What the next rows will read. Where the panels stay in the cache, this is prefetched in their place.
  std::span<const float> ahead;
};

/// FloatMicroKernel::multiply_thin for a plain product of any depth, with neither bias nor residual.
void multiply_unpacked(const SimdTarget& simd, PanelProduct product, RightSteps steps);

class FloatProduct {
 public:
  FloatProduct(const Machine& machine, const ProductSize& size)
      : FloatProduct(*machine.simd, {machine, machine.simd->float_product, size}) {}

  const BlockedProduct& blocks() const { return blocks_; }
  const ProductSize& size() const { return blocks_.size(); }
  /// See BlockedProduct::with_rows.
  FloatProduct with_rows(int64_t rows) const { return {*simd_, blocks_.with_rows(rows)}; }

  /// Computes every block. `source(group, row)` gives the operands from that row on.
  void run(const Parallel& parallel, FunctionRef<Operands(int64_t group, int64_t row)> source) const;

  /// On this thread alone: the first `rows` rows, and the columns from `first` to `last`.
  void multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last) const;

 private:
  FloatProduct(const SimdTarget& simd, const BlockedProduct& blocks) : simd_(&simd), blocks_(blocks) {}

  const SimdTarget* simd_;
  BlockedProduct blocks_;
};

}  // namespace plait::kernels
