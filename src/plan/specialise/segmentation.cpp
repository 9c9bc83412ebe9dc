#include "plan/specialise/segmentation.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/analysis.hpp"

namespace plait {
namespace {

constexpr size_t nowhere = std::numeric_limits<size_t>::max();

bool starts_with_strings(const Node& node) {
  return !node.inputs.empty() && node.inputs[0] != nullptr && node.inputs[0]->fact.type == DataType::string;
}

/// Splits the nodes, and notes for each value the segment that computes it.
std::vector<Subgraph> split(const Graph& graph, std::vector<size_t>& part_of) {
  constexpr size_t in_open = nowhere - 1;
  std::vector<Subgraph> parts;
  Subgraph open;
  std::vector<bool> early(graph.value_count());  // by value: known while its segment is specialised
  const auto is_inside = [&](const Value* value) {
    return value != nullptr && part_of[value->id] == in_open;
  };
  const auto is_early = [&](const Value* value) {
    return is_inside(value) ? early[value->id] : value->is_constant() || value->fact.is_small();
  };
  const auto add_part = [&](Subgraph part) {
    for (const Node* node : part.nodes) {
      for (const Value* output : node->outputs) part_of[output->id] = parts.size();
    }
    if (!part.nodes.empty()) parts.push_back(std::move(part));
  };
  for (const Node& node : graph.nodes()) {
    if (node.op->is_dynamic()) {
      // Work on strings runs ahead of a segment that it does not need, so that one plan covers all the
      // columns of a table.
      if (!starts_with_strings(node) || std::ranges::any_of(node.inputs, is_inside))
        add_part(std::exchange(open, {}));
      add_part({.nodes = {&node}});
      continue;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      if (is_inside(input) && node.op->input_use(i) == InputUse::decides_shape && !is_early(input))
        add_part(std::exchange(open, {}));
    }
    const bool inputs_early = follows_from_shapes(node, [&](size_t i) { return is_early(node.inputs[i]); });
    for (const Value* output : node.outputs) {
      part_of[output->id] = in_open;
      early[output->id] = inputs_early;
    }
    open.nodes.push_back(&node);
  }
  add_part(std::move(open));
  return parts;
}

}  // namespace

std::vector<Subgraph> split_into_segments(const Graph& graph) {
  std::vector<size_t> part_of(graph.value_count(), nowhere);
  std::vector<Subgraph> parts = split(graph, part_of);
  std::vector<size_t> last_taker(graph.value_count(), nowhere);
  // Returns true the first time that a segment reads a value from outside.
  const auto take = [&](const Value* value, size_t part) {
    if (!value || value->is_constant() || part_of[value->id] == part || last_taker[value->id] == part)
      return false;
    if (value->producer && last_taker[value->id] == nowhere)
      parts[part_of[value->id]].outputs.push_back(value);
    last_taker[value->id] = part;
    return true;
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    for (const Node* node : parts[part].nodes) {
      for (const Value* input : node->inputs) {
        if (take(input, part)) parts[part].inputs.push_back(input);
      }
    }
  }
  for (const Value* output : graph.outputs()) take(output, parts.size());
  return parts;
}

std::optional<Subgraph> as_one_segment(const Graph& graph, const std::vector<Subgraph>& parts) {
  const auto is_plannable = [](const Value* value) { return value->fact.is_plannable(); };
  if (parts.size() > 1 || (!parts.empty() && parts[0].is_dynamic()) ||
      !std::ranges::all_of(graph.inputs(), is_plannable) ||
      !std::ranges::all_of(graph.outputs(), is_plannable)) {
    return std::nullopt;
  }
  Subgraph whole = parts.empty() ? Subgraph() : parts[0];
  whole.inputs.assign(graph.inputs().begin(), graph.inputs().end());
  whole.outputs.assign(graph.outputs().begin(), graph.outputs().end());
  return whole;
}

}  // namespace plait
