// A constant matrix of float32, float16 or bfloat16 as the packers read it. A narrow one is widened a few
// columns at a time, so that loading never holds all of it in float32.
#pragma once

#include <plait/tensor.hpp>

#include "kernels/machine.hpp"

namespace plait::cpu {

class MatrixSource {
 public:
  MatrixSource(const Tensor& matrix, bool transposed) : matrix_(matrix), transposed_(transposed) {}

  int64_t depth() const { return matrix_.shape()[transposed_ ? 1 : 0]; }
  int64_t columns() const { return matrix_.shape()[transposed_ ? 0 : 1]; }
  kernels::Survey survey(const kernels::Machine& machine) const;
  /// Packs `count` columns, from a panel's first on, as floats.
  void pack(const kernels::SimdTarget& simd, int64_t first, int64_t count, float* out) const;

 private:
  /// Some consecutive elements of a narrow matrix.
  void widen(int64_t first, int64_t count, float* out) const;

  const Tensor& matrix_;
  bool transposed_;
};

}  // namespace plait::cpu
