// Replaces nodes whose results are known at load by constants.
#pragma once

#include "graph/graph.hpp"
#include "passes/folding_allowance.hpp"

namespace plait::passes {

class ConstantFolder {
 public:
  explicit ConstantFolder(Graph& graph);

  /// Removes the node and returns true, unless its results are unknown or cost too much. Throws
  /// ModelError, naming the node, if its kernel refuses the constants.
  bool fold(Node& node);

 private:
  static std::vector<Tensor> results(const Node& node);

  Graph& graph_;
  FoldingAllowance allowance_;  // unless the thread has one
};

}  // namespace plait::passes
