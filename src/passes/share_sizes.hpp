// Exporters work out the same sizes again for every use. Small integer tensors whose symbolic contents are
// equal are computed once.
#pragma once

#include <unordered_map>

#include "graph/graph.hpp"

namespace plait::passes {

class SizeSharer {
 public:
  explicit SizeSharer(Graph& graph) : graph_(graph) {}

  /// Removes the node and returns true if one that was shown earlier has the same result.
  bool share(Node& node);

 private:
  Graph& graph_;
  std::unordered_map<std::string, Value*> by_contents_;
};

}  // namespace plait::passes
