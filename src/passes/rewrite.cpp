#include "passes/rewrite.hpp"

#include <algorithm>

namespace plait::passes {
namespace {

using Position = std::list<Node>::iterator;

/// Whether nothing outside the match uses a value inside it.
bool is_self_contained(const std::vector<Node*>& nodes) {
  const auto is_inside = [&](const Node* reader) {
    return std::find(nodes.begin(), nodes.end(), reader) != nodes.end();
  };
  return std::all_of(nodes.begin() + 1, nodes.end(), [&](const Node* node) {
    const Value& value = *node->output();
    return !value.is_output && std::all_of(value.readers.begin(), value.readers.end(), is_inside);
  });
}

/// `removed` has the root first.
void record_origins(Node& heir, std::vector<Node>& removed) {
  for (auto node = removed.rbegin(); node != removed.rend(); ++node) {
    if (heir.origins.empty() && !node->origins.empty()) {
      // Copying would make a long chain of merges quadratic.
      heir.origins = std::move(node->origins);
    } else {
      heir.absorb(*node);
    }
  }
  if (heir.origins.size() == 1 && heir.origins[0].second == heir.op->name()) heir.origins.clear();
}

Position apply_first(Graph& graph, Node& node, const Rewrites& rewrites) {
  Position next = std::next(node.position);
  if (node.outputs.size() != 1) return next;
  Edit edit(graph, node);
  for (const Rewrite& rewrite : rewrites) {
    const auto attempt = [&] {
      Value* const value =
          rewrite.may_share || is_self_contained(edit.nodes()) ? rewrite.replace(edit) : nullptr;
      if (value != nullptr) next = edit.commit(value);
      return value != nullptr;
    };
    if (edit.search(rewrite.match, node.output(), attempt)) break;
  }
  return next;
}

}  // namespace

Value* Edit::add_node(OpPtr op, std::vector<Value*> inputs) {
  Node* const node = graph_.add_node(std::move(op), std::move(inputs), 1, root_.name, &root_);
  for (const Node* matched : nodes()) {
    if (matched->op == node->op) node->attributes = matched->attributes;
  }
  if (first_added_ == nullptr) first_added_ = node;
  return node->output();
}

Position Edit::commit(Value* value) {
  const auto next = first_added_ != nullptr ? first_added_->position : std::next(root_.position);
  std::vector<Node*> matched = nodes();
  graph_.replace(root_.output(), value);

  const auto is_unused = [](const Node* node) {
    return !node->output()->is_output && node->output()->readers.empty();
  };
  std::vector<Node> removed;
  for (auto found = matched.begin(); found != matched.end();
       found = std::find_if(matched.begin(), matched.end(), is_unused)) {
    Node* const node = *found;
    matched.erase(found);
    removed.push_back({.name = node->name, .op = node->op, .origins = std::move(node->origins)});
    graph_.remove(node);
  }
  if (first_added_ != nullptr) record_origins(*value->producer, removed);
  return next;
}

void sweep(Graph& graph, const Rewrites& rewrites, FunctionRef<bool(Node&)> eliminate) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next;
    const auto previous = next == graph.nodes().begin() ? graph.nodes().end() : std::prev(next);
    graph.refresh(&node);
    if (eliminate(node)) {
      next = previous == graph.nodes().end() ? graph.nodes().begin() : std::next(previous);
    } else {
      next = apply_first(graph, node, rewrites);
    }
  }
  graph.remove_unused();
}

}  // namespace plait::passes
