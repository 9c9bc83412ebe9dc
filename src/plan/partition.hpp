// Cuts a graph into segments, within each of which every shape follows from the signature of its inputs.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace plait {

struct Part {
  std::vector<const Node*> nodes;
  /// A graph that needs no cut is one part, with the graph's own inputs and outputs. Otherwise only the last
  /// part has the graph's outputs.
  std::vector<const Value*> inputs, outputs;
};

/// A cut falls before a node whose shape depends on elements that only a run computes.
std::vector<Part> partition(const Graph& graph);

}  // namespace plait
