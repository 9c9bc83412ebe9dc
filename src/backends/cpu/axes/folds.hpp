// The loops behind reductions.
#pragma once

#include <functional>

#include "kernels/simd_target.hpp"
#include "tensor/data_type.hpp"

namespace plait::cpu {

enum class Fold { sum, max, min, product, sum_of_magnitudes, sum_of_squares };

struct FoldLoops {
  /// A matrix, whose rows are `stride` elements apart, into one result for each row, or for each column.
  using Loop = std::function<void(kernels::Extent, const void* in, int64_t stride, void* out)>;

  Loop rows, columns;
};

/// Empty for a rare type. Only a sum of float32 is divided.
FoldLoops fold_loops(const kernels::SimdTarget& simd, Fold fold, DataType type, float divisor = 1);

}  // namespace plait::cpu
