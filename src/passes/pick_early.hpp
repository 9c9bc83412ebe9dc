// A classifier reads one token of its last layer. Picking that token before the layer's products, and not
// after them, leaves out the work on all the others.
#pragma once

#include "graph/graph.hpp"

namespace plait::passes {

/// Moves the pick of one index up through the nodes that treat each index of that axis by itself.
void pick_early(Graph& graph);

}  // namespace plait::passes
