#include "passes/pick_early.hpp"

#include <algorithm>

#include "graph/analysis.hpp"
#include "graph/constants.hpp"
#include "graph/replace.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"

namespace plait::passes {
namespace {

struct Pick {
  int64_t axis;  ///< counted from the end, as broadcasting does
  int64_t index;

  bool operator==(const Pick&) const = default;
};

std::optional<int64_t> only_integer(const Value* value) {
  const auto integers = value != nullptr ? value->fact.known_integers() : std::nullopt;
  if (!integers || integers->size() != 1 || value->fact.rank() > 1) return std::nullopt;
  return integers->front();
}

std::optional<Pick> as_pick(const Node& node, const Value& from) {
  if (node.input(0) != &from) return std::nullopt;
  const auto from_end = [rank = from.fact.rank()](int64_t axis) {
    return static_cast<int64_t>(resolve_axis(axis, rank)) - static_cast<int64_t>(rank);
  };
  const auto index = only_integer(node.input(1));
  if (!index) return std::nullopt;
  if (const auto* gather = node.op->as<Gather>()) return Pick{from_end(gather->axis), *index};
  const auto axis = node.op->as<Slice>() != nullptr ? only_integer(node.input(3)) : std::nullopt;
  if (!axis || !node.output()->fact.ranked || !node.output()->fact.dim(*axis).is(1)) return std::nullopt;
  // Slice clamps an index that Gather would refuse.
  const Dim size = from.fact.dim(*axis);
  if (!size.is_constant() || *index < -size.value() || *index >= size.value()) return std::nullopt;
  return Pick{from_end(*axis), *index};
}

/// The one index that all the readers of `value` pick, if its last axis stays whole.
std::optional<Pick> common_pick(const Value& value) {
  if (value.is_output || value.readers.empty() || !value.fact.ranked || !is_floating(value.fact.type))
    return std::nullopt;
  const auto pick = as_pick(*value.readers[0], value);
  if (!pick || pick->axis == -1 || value.fact.dim(pick->axis).is(1)) return std::nullopt;
  const auto agrees = [&](const Node* reader) { return as_pick(*reader, value) == pick; };
  return std::all_of(value.readers.begin(), value.readers.end(), agrees) ? pick : std::nullopt;
}

void move_pick(Graph& graph, Node& node) {
  Value& result = *node.output();
  const auto pick = common_pick(result);
  const auto axes = pick ? aligned_axes(node, resolve_axis(pick->axis, result.fact.rank())) : std::nullopt;
  if (!axes) return;

  const auto list = [&](int64_t value) { return graph.add_constant(list_tensor<int64_t>({value})); };
  std::vector<Value*> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!(*axes)[i]) continue;
    const auto gather = std::make_shared<Gather>();
    gather->axis = static_cast<int64_t>(*(*axes)[i]) - std::ssize(inputs[i]->fact.shape);
    inputs[i] =
        graph.add_node(gather, {inputs[i], list(pick->index)}, 1, result.readers[0]->name, &node)->output();
  }
  Node* narrow = graph.add_node(node.op, std::move(inputs), 1, node.name, &node);
  narrow->attributes = node.attributes;
  narrow->origins = std::move(node.origins);
  while (!result.readers.empty()) {
    Node* reader = result.readers.back();
    Value* picked = narrow->output();
    if (reader->output()->fact.rank() < result.fact.rank()) {
      picked = graph
                   .add_node(std::make_shared<Reshape>(Reshape::Kind::squeeze), {picked, list(pick->axis)}, 1,
                             reader->name, reader)
                   ->output();
    }
    replace_node(graph, *reader, {{&picked, 1}});
  }
  graph.remove(&node);
}

}  // namespace

void pick_early(Graph& graph) {
  // Backwards, so that all the readers of a value have become picks before its turn comes.
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) move_pick(graph, **node);
}

}  // namespace plait::passes
