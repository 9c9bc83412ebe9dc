// The exact product of two computed matrices of 8-bit integers.
#pragma once

#include "kernels/product/blocked_product.hpp"
#include "kernels/product/integer_epilogue.hpp"

namespace plait::kernels {

/// Packing with corrections pays only for constants. So this widens blocks of both factors, and runs the
/// float32 kernel over `exact_float_depth` at a time.
class IntegerMatMul {
 public:
  struct Factors {
    ConstBytes left, right;
    Levels right_levels;
    IntegerEpilogue epilogue;
  };

  IntegerMatMul(const Machine& machine, const ProductSize& size);
  static size_t scratch_bytes();
  void run(const Parallel& parallel, FunctionRef<Factors(int64_t group)> source) const;

 private:
  const SimdTarget* simd_;
  BlockedProduct blocks_;
};

}  // namespace plait::kernels
