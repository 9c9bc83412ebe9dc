// Element-wise steps, which other kernels also use for what they cannot fuse.
#pragma once

#include "backends/gpu/routine.hpp"
#include "kernels/activation.hpp"

namespace plait::gpu {

parameters::Activation to_parameters(kernels::Activation activation);

/// What one of the three element-wise programs is to compute.
struct Function {
  Source source = Source::elementwise;
  int code = parameters::apply_first;
  parameters::Activation activation{};
};

/// The types that those programs compute with.
bool is_element_type(DataType type);

/// For a node that has only such types, if there is a function for it.
std::optional<Function> function_of(const Node& node);

/// out = activation(code(a, b) + c) in floats. `b` and `c` may have no address, and `a` may be `out`.
struct Arithmetic {
  int code;
  Place a, b, c, out;
  kernels::Activation activation;
};

/// `routine` is that of Source::elementwise.
void emit_arithmetic(Lowering& lowering, const Routine& routine, const Arithmetic& step);

}  // namespace plait::gpu
