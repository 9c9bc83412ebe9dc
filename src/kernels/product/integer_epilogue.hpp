// The epilogue of every product of 8-bit integers: from blocks of 32-bit sums to the result.
#pragma once

#include "kernels/simd_target.hpp"

namespace plait::kernels {

/// What becomes of the sums of (left - its zero point) * (weights - theirs). See Rescale for the arithmetic.
struct IntegerEpilogue {
  /// `words` are int32, or float32 if `rescale` has scales.
  enum class Result { words, bytes };

  /// Finishes a block whose first sum is that of this row and column. It may overwrite the sums.
  void apply(const SimdTarget& simd, int64_t row, int64_t column, Extent extent, Sums sums) const;

  Levels left;
  /// For the whole product; `apply` sets what differs from block to block. Here the activation may be of any
  /// kind, and the levels may have a scale.
  Rescale rescale;
  Result result = Result::words;
  void* out = nullptr;
  int64_t out_stride = 0;

  // What may follow a result of bytes, in this order, while it is in the cache.
  const ByteTable* table = nullptr;
  ByteSum sum;  ///< if it has a `b`; `apply` sets the rest of the operands
};

}  // namespace plait::kernels
