// Computing a node without a plan, after a backend has rewritten the graph.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// True if the node is foldable, or is arithmetic on floats that a backend has made a Fused of.
bool can_compute_unplanned(const Node& node);
/// As Op::compute, for such a node.
void compute_unplanned(const Node& node, const Arguments& arguments);

}  // namespace plait
