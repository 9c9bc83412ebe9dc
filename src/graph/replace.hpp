// The one way in which passes and backends put new values in the place of nodes.
#pragma once

#include "graph/graph.hpp"

namespace plait {

struct Replacement {
  /// One for each output of the node. They are computed before its readers, and not from it.
  std::span<Value* const> results;
  /// Earlier nodes whose work the results include. Each is removed unless something else still reads it.
  std::span<Node* const> merged;
  /// If not null, the node that now stands for the removed ones in placements, profiles and traces.
  Node* heir = nullptr;
};

/// Gives the node's readers the results instead, and removes it.
void replace_node(Graph& graph, Node& node, const Replacement& replacement);

/// Replaces the node, and `merged`, by one new node in its place. That keeps the old output's fact, whose
/// symbols later facts use.
void fuse_nodes(Graph& graph, Node& node, std::span<Node* const> merged, std::string name, OpPtr op,
                std::vector<Value*> inputs);

}  // namespace plait
