#include "passes/pick_early.hpp"

#include <algorithm>

#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/matmul.hpp"
#include "ops/math/unary.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/normalization.hpp"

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

/// How many of the node's first inputs line up with its output along the axis; 0 if it mixes that axis.
size_t aligned_inputs(const Node& node, int64_t axis) {
  const Op& op = *node.op;
  if (op.as<Unary>() != nullptr || op.as<Binary>() != nullptr) return node.inputs.size();
  if (op.as<MatMul>() != nullptr) return node.input(1)->fact.rank() == 2 ? 1 : 0;
  const auto* layer = op.as<LayerNorm>();
  const auto* rms = op.as<RmsNorm>();
  if (layer == nullptr && rms == nullptr) return 0;
  const size_t rank = node.output()->fact.rank();
  const size_t first_normalised = resolve_axis(layer != nullptr ? layer->axis : rms->axis, rank);
  return resolve_axis(axis, rank) < first_normalised ? node.inputs.size() : 0;
}

bool is_broadcast(const Value* value, int64_t axis) {
  return value == nullptr || static_cast<int64_t>(value->fact.rank()) < -axis || value->fact.dim(axis).is(1);
}

void move_pick(Graph& graph, Node& node) {
  Value& result = *node.output();
  const auto pick = node.outputs.size() == 1 ? common_pick(result) : std::nullopt;
  const auto is_ranked = [](const Value* input) { return input == nullptr || input->fact.ranked; };
  if (!pick || !std::all_of(node.inputs.begin(), node.inputs.end(), is_ranked)) return;
  const std::span<Value* const> aligned(node.inputs.data(), aligned_inputs(node, pick->axis));
  const auto fits = [&](const Value* input) {
    return is_broadcast(input, pick->axis) || input->fact.dim(pick->axis) == result.fact.dim(pick->axis);
  };
  if (aligned.empty() || !std::all_of(aligned.begin(), aligned.end(), fits)) return;

  const auto list = [&](int64_t value) { return graph.add_constant(list_tensor<int64_t>({value})); };
  const auto gather = std::make_shared<Gather>();
  gather->axis = pick->axis;
  std::vector<Value*> inputs = node.inputs;
  for (size_t i = 0; i < aligned.size(); ++i) {
    if (is_broadcast(inputs[i], pick->axis)) continue;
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
    graph.replace(reader->output(), picked);
    graph.remove(reader);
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
