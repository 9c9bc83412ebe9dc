// A whole partition as one operator, since a plug-in compiles and launches it as a whole.
#pragma once

#include "graph/graph.hpp"

namespace plait::plugin {

/// Its inputs and outputs are those of the graph inside it.
class PartitionOp final : public Op {
 public:
  explicit PartitionOp(Graph graph);

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override { return uses_[graph_.inputs()[index]->id]; }
  bool has_reference_kernel() const override { return false; }

  const Graph& graph() const { return graph_; }
  /// A fact for each of the graph's values, by id, with the shape arithmetic computed as far as it can be.
  std::vector<Fact> infer(std::span<const Fact* const> inputs) const;

 private:
  Graph graph_;
  std::vector<InputUse> uses_;  // by Value::id
};

/// The facts of a node's inputs, out of those that `infer` gave.
std::vector<const Fact*> input_facts(const Node& node, const std::vector<Fact>& facts);

/// Leaves one node in the graph, or more if the device computes a value that decides a shape. The shape
/// arithmetic goes inside too: it can read the shape of one of the partition's tensors and decide that of
/// another.
void collapse(Graph& graph);

}  // namespace plait::plugin
