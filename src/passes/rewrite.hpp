// A rewrite is a name, a pattern and what to put in its place; a sweep applies rewrites along a graph.
#pragma once

#include <utility>

#include "graph/near_misses.hpp"
#include "passes/pattern.hpp"

namespace plait::passes {

/// A match, and the means to build its replacement in front of its root.
class Edit : public Match {
 public:
  Edit(Graph& graph, Node& root) : graph_(graph), root_(root) {}

  const Node& root() const { return root_; }
  /// The fact of the value that is to be replaced.
  const Fact& result() const { return root_.output()->fact; }
  /// The node that an operation matched.
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern]->producer; }

  /// The operator that an operation matched.
  template <class T>
  const T& op(const Pattern& pattern) const {
    return static_cast<const T&>(*node(pattern).op);
  }

  template <class T>
  Value* add(T op, const std::vector<Value*>& inputs) {
    return add_node(std::make_shared<T>(std::move(op)), inputs);
  }
  Value* add_node(OpPtr op, std::vector<Value*> inputs);
  Value* constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }

  /// For a rewrite to return in place of a value: the user might have expected it to apply, and `plait
  /// inspect --why` shows the reason.
  template <class... Args>
  Value* decline(fmt::format_string<Args...> reason, Args&&... args) {
    if (NearMissLog::is_open()) reason_ = fmt::format(reason, std::forward<Args>(args)...);
    return nullptr;
  }
  /// The reason of the last `decline`, if there was one since the previous call.
  std::optional<std::string> take_reason() { return std::exchange(reason_, std::nullopt); }

  /// Puts `value` in the place of the root's output, and removes the matched nodes that are then unused.
  /// Returns the first node that has yet to be visited.
  std::list<Node>::iterator commit(Value* value);

 private:
  Graph& graph_;
  Node& root_;
  Node* first_added_ = nullptr;
  std::optional<std::string> reason_;
};

struct Rewrite {
  std::string_view name;
  Pattern match;
  /// Returns a value equal to the root's output; or, before adding anything, Edit::decline. It returns a
  /// plain null where the match is no near miss but another thing altogether.
  std::function<Value*(Edit&)> replace;
  /// Whether the values inside the match may have other uses. Their nodes then stay, which only suits work
  /// that costs nothing to do twice.
  bool may_share = false;
  /// How many stray nodes and inexact constants still count as a near miss. Only a large pattern is
  /// recognisable with any.
  size_t most_flaws = 0;
};

using Rewrites = std::vector<Rewrite>;

/// Visits each node in order, new ones too: refreshes its facts, lets `eliminate` remove it, perhaps for
/// others in its place, and return true; or else applies the first rewrite that fits. Then removes what is
/// unused.
void sweep(Graph& graph, const Rewrites& rewrites, FunctionRef<bool(Node&)> eliminate);

}  // namespace plait::passes
