// Cuts a graph into segments, within each of which every shape follows from the signature of its inputs.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace plait {

/// Some of a graph's nodes, in an order in which they can run.
struct Subgraph {
  std::vector<const Node*> nodes;
  std::vector<const Value*> inputs, outputs;  ///< what it reads, constants aside, and what is read later

  bool is_dynamic() const { return nodes.size() == 1 && nodes[0]->op->is_dynamic(); }
};

/// A cut falls before a node whose shape depends on elements that only a run computes. Each dynamic node is a
/// segment of its own.
std::vector<Subgraph> split_into_segments(const Graph& graph);

/// The graph as one segment with its own inputs and outputs, if those are tensors and `parts` has no cut.
std::optional<Subgraph> as_one_segment(const Graph& graph, const std::vector<Subgraph>& parts);

}  // namespace plait
