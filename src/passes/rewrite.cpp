#include "passes/rewrite.hpp"

#include <algorithm>

#include "graph/replace.hpp"

namespace plait::passes {
namespace {

using Position = std::list<Node>::iterator;

/// Whether nothing outside the match uses a value inside it.
bool is_self_contained(const std::vector<Node*>& nodes) {
  return std::none_of(nodes.begin() + 1, nodes.end(),
                      [&](const Node* node) { return is_used_outside(*node->output(), nodes); });
}

Value* decline_as_shared(Edit& edit) {
  if (!NearMissLog::is_open()) return nullptr;
  const std::vector<Node*> nodes = edit.nodes();
  for (const Node* node : std::span(nodes).subspan(1)) {
    if (const auto use = use_outside(*node->output(), nodes)) return edit.decline("{}", *use);
  }
  return nullptr;
}

Position apply_first(Graph& graph, Node& node, const Rewrites& rewrites) {
  Position next = std::next(node.position);
  if (node.outputs.size() != 1) return next;
  Edit edit(graph, node);
  std::vector<std::pair<std::string_view, std::string>> near_misses;
  for (const Rewrite& rewrite : rewrites) {
    const auto attempt = [&] {
      Value* const value = rewrite.may_share || is_self_contained(edit.nodes()) ? rewrite.replace(edit)
                                                                                : decline_as_shared(edit);
      if (value != nullptr) next = edit.commit(value);
      return value != nullptr;
    };
    if (edit.search(rewrite.match, node.output(), attempt)) return next;
    if (!NearMissLog::is_open()) continue;
    // Optional parts are tried first, so the last reason is that of the smallest match.
    std::optional<std::string> reason = edit.take_reason();
    if (!reason) reason = edit.search_nearly(rewrite.match, node.output(), rewrite.most_flaws);
    if (reason) near_misses.emplace_back(rewrite.name, std::move(*reason));
  }
  for (const auto& [name, reason] : near_misses) NearMissLog::note(name, node, reason);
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
  const std::vector<Node*> matched = nodes();
  for (const Node* node : matched) NearMissLog::forget(*node);
  replace_node(graph_, root_, {{&value, 1}, matched, first_added_ != nullptr ? value->producer : nullptr});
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
