// Emitting a broadcasting element-wise step, which other kernels also use for what they cannot fuse.
#pragma once

#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// out = activation(op(a, b, c)). `c` is only for multiply_add, and lies as `b` does.
struct ElementwiseStep {
  kernels::Elementwise::Op op;
  Place a, b;
  Address c;
  Place out;
  kernels::Activation activation;
};

/// The operands may lie anyhow, and `a` may be `out`.
void emit_elementwise(Lowering& lowering, const kernels::SimdTarget& simd, const ElementwiseStep& step);

}  // namespace plait::cpu
