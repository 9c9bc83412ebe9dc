// Emitting broadcasting element-wise steps, which other kernels also use for what they cannot fuse.
#pragma once

#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// The inputs broadcast to the output and may lie anyhow. One of them may be the output.
void emit_elements(Lowering& lowering, ElementStep step, std::string_view kernel = "elementwise");

/// The same into a temporary, with the shape of the first input. The type is that input's, unless it is
/// given.
Place mapped(Lowering& lowering, ElementLoop loop, std::vector<Place> in,
             DataType type = DataType::undefined);

/// A float32 or float64 constant that broadcasts to any shape.
Place scalar(Lowering& lowering, DataType type, double value);

}  // namespace plait::cpu
