// The CPU backend's rewrite: grows Fused nodes by absorbing their neighbours.
#pragma once

#include "backends/cpu/functions.hpp"
#include "graph/graph.hpp"

namespace plait::cpu {

void fuse(Graph& graph);

}  // namespace plait::cpu
