// The CPU backend's rewrite: the fusion that backends share, and what only its own kernels can take.
#pragma once

#include "graph/graph.hpp"

namespace plait::cpu {

/// Unless it `may_absorb`, each node only takes the form that its kernel needs.
void fuse_for_cpu(Graph& graph, bool may_absorb);

}  // namespace plait::cpu
