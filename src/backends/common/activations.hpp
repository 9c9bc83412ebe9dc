// Which element-wise nodes the inner loops can compute, and under what name they know them.
#pragma once

#include <optional>

#include "graph/graph.hpp"
#include "kernels/float_arguments.hpp"

namespace plait {

/// True if its first input and first output are float32.
bool computes_in_float(const Node& node);

/// If the node is such a function of its first input alone.
std::optional<kernels::Activation> as_activation(const Node& node);

std::optional<kernels::Elementwise::Op> as_binary(const Node& node);

}  // namespace plait
