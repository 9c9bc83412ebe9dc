// The rewrites that suit every device: folding constants, simplifying, and recognising spelled-out operators.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// The graph's inputs and outputs keep their number, order and values, up to rounding.
void optimize(Graph& graph);

}  // namespace plait
