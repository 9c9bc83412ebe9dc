// The CPU backend's rewrite: the fusion that backends share, and what only its own kernels can take.
#pragma once

#include "graph/graph.hpp"

namespace plait::cpu {

void fuse_for_cpu(Graph& graph);

}  // namespace plait::cpu
