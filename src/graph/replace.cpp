#include "graph/replace.hpp"

#include <algorithm>

namespace plait {
namespace {

bool is_unused(const Node* node) {
  return std::ranges::none_of(
      node->outputs, [](const Value* output) { return output->is_output || !output->readers.empty(); });
}

/// `removed` has each node before those that it read.
void record_origins(Node& heir, std::vector<Node>& removed) {
  for (auto node = removed.rbegin(); node != removed.rend(); ++node) {
    if (heir.origins.empty() && !node->origins.empty()) {
      // Copying would make a long chain of merges quadratic.
      heir.origins = std::move(node->origins);
    } else {
      heir.absorb(*node);
    }
  }
  const bool stands_for_itself = heir.origins.size() == 1 && heir.origins[0].first == heir.name &&
                                 heir.origins[0].second == heir.op->name();
  if (stands_for_itself) heir.origins.clear();
}

}  // namespace

void replace_node(Graph& graph, Node& node, const Replacement& replacement) {
  for (size_t i = 0; i < node.outputs.size(); ++i) graph.replace(node.output(i), replacement.results[i]);

  std::vector<Node*> candidates(replacement.merged.begin(), replacement.merged.end());
  std::vector<Node> removed;
  for (Node* unused = &node; unused != nullptr;) {
    std::erase(candidates, unused);
    if (replacement.heir != nullptr)
      removed.push_back({.name = unused->name, .op = unused->op, .origins = std::move(unused->origins)});
    graph.remove(unused);
    const auto next = std::ranges::find_if(candidates, is_unused);
    unused = next != candidates.end() ? *next : nullptr;
  }
  if (replacement.heir != nullptr) record_origins(*replacement.heir, removed);
}

void fuse_nodes(Graph& graph, Node& node, std::span<Node* const> merged, std::string name, OpPtr op,
                std::vector<Value*> inputs) {
  Node* const fused = graph.add_node(std::move(op), std::move(inputs), 1, std::move(name), &node);
  fused->output()->fact = node.output()->fact;
  replace_node(graph, node, {fused->outputs, merged, fused});
}

}  // namespace plait
