// Computes a float16 or bfloat16 model in float32, which is what the rewrites and the tuned kernels take.
#pragma once

#include "graph/graph.hpp"

namespace plait::passes {

bool has_halves(const Graph& graph);

/// A result then passes unrounded from one continuous operator to the next. It is still rounded for every
/// other reader, such as a comparison or the graph's output, and by every Cast that the file has. The casts
/// of weights are left for constant folding.
void widen_halves(Graph& graph);

}  // namespace plait::passes
