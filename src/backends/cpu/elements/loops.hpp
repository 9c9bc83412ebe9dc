// The loop for each element-wise function and type. Each is empty for a rare type, which the caller then
// leaves to the reference kernel, block by block.
#pragma once

#include "backends/common/element_step.hpp"
#include "kernels/simd_target.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"

namespace plait::cpu {

ElementLoop activation_loop(const kernels::SimdTarget& simd, const kernels::Activation& activation);
/// Of float32. It has a third input only for multiply_add.
ElementLoop arithmetic_loop(const kernels::SimdTarget& simd, kernels::Elementwise::Op op,
                            const kernels::Activation& activation = {});

ElementLoop unary_loop(const kernels::SimdTarget& simd, const Unary& op, DataType type);
/// Both inputs have that type.
ElementLoop binary_loop(const kernels::SimdTarget& simd, Binary::Kind kind, DataType type);
/// For an exponent that is the same everywhere, and with the bases as its only input.
ElementLoop power_loop(const kernels::SimdTarget& simd, float exponent);
/// Inputs: x, and a bound, which has no effect if it is NaN.
ElementLoop bound_loop(DataType type, bool is_upper);
ElementLoop select_loop(DataType type);
ElementLoop cast_loop(const kernels::SimdTarget& simd, DataType from, DataType to);

}  // namespace plait::cpu
