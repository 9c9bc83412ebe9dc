// Matrix products of two places.
#pragma once

#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// float32, float64, int32 and int64.
inline bool can_multiply(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || is_index(type);
}

/// Stacks of matrices, which are not empty and broadcast to `out`. The rows of `out` are consecutive.
void emit_product(Lowering& lowering, const kernels::Machine& machine, const Place& a, const Place& b,
                  const Place& out);

/// What emit_product does for the types other than float32.
void emit_plain_product(Lowering& lowering, const kernels::SimdTarget& simd, const Place& a, const Place& b,
                        const Place& out);

}  // namespace plait::cpu
