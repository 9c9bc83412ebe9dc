// The CPU backend's kernel for the products of a mixture of experts.
#pragma once

#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// Null unless the node is an ExpertProduct on float32 rows with constant weights.
KernelPtr compile_experts(const Node& node, const Context& context);

}  // namespace plait::cpu
