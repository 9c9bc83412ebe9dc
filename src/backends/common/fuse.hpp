// The built-in backends' rewrite: grows Fused nodes by absorbing their neighbours.
#pragma once

#include "backends/common/activations.hpp"
#include "graph/graph.hpp"

namespace plait {

void fuse(Graph& graph);
/// Only gives each node the form that its kernel takes, and absorbs nothing.
void adopt_singly(Graph& graph);

/// For a Conv or ConvTranspose: true if it has one or two spatial axes, and constant weights and bias that
/// suit each other and its attributes.
bool has_packable_filters(const Node& node);

/// Why a MatMulBlocks cannot become a Fused node; empty if it can.
std::string objection_to_packing_blocks(const Node& node);

}  // namespace plait
