// Casts between float32 and the 16-bit floats, which stand at the borders of a model that is stored in those.
#pragma once

#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// Null for any other node.
KernelPtr compile_cast(const Node& node);

}  // namespace plait::cpu
