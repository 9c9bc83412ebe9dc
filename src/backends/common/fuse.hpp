// The built-in backends' rewrite: grows Fused nodes by absorbing their neighbours.
#pragma once

#include "backends/common/activations.hpp"
#include "graph/graph.hpp"

namespace plait {

void fuse(Graph& graph);

/// For a Conv or ConvTranspose: true if it has one or two spatial axes, and constant weights and bias that
/// suit each other and its attributes.
bool has_packable_filters(const Node& node);

}  // namespace plait
