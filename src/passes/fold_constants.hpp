// Replaces nodes whose results are known at load by constants.
#pragma once

#include "graph/graph.hpp"

namespace plait::passes {

class ConstantFolder {
 public:
  explicit ConstantFolder(Graph& graph);

  /// Removes the node and returns true, unless its results are unknown or too large to keep. Throws
  /// ModelError, naming the node, if its kernel refuses the constants.
  bool fold(Node& node);

 private:
  bool reserve_room(const Node& node);
  std::vector<Tensor> results(const Node& node);

  Graph& graph_;
  int64_t room_;  // bytes by which the graph's constants may still grow
};

}  // namespace plait::passes
