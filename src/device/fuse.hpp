// The built-in backends' rewrite: grows Fused nodes by absorbing their neighbours.
#pragma once

#include "device/functions.hpp"
#include "graph/graph.hpp"

namespace plait {

void fuse(Graph& graph);

}  // namespace plait
