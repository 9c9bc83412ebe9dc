#include "plan/specialise/segmentation.hpp"

#include <algorithm>
#include <limits>

#include "graph/analysis.hpp"

namespace plait {
namespace {

constexpr size_t nowhere = std::numeric_limits<size_t>::max();

/// Splits the nodes, and notes for each value the segment that computes it.
std::vector<Subgraph> split(const Graph& graph, std::vector<size_t>& part_of) {
  std::vector<Subgraph> parts;
  std::vector<bool> early(graph.value_count());  // by value: known while its segment is specialised
  const auto is_inside = [&](const Value* value) { return part_of[value->id] == parts.size() - 1; };
  const auto is_early = [&](const Value* value) {
    return is_inside(value) ? early[value->id] : value->is_constant() || value->fact.is_small();
  };
  for (const Node& node : graph.nodes()) {
    if (parts.empty() || parts.back().is_dynamic() || node.op->is_dynamic()) parts.emplace_back();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      if (input && node.op->input_use(i) == InputUse::decides_shape && is_inside(input) && !is_early(input)) {
        parts.emplace_back();
      }
    }
    const bool inputs_early = follows_from_shapes(node, [&](size_t i) { return is_early(node.inputs[i]); });
    for (const Value* output : node.outputs) {
      part_of[output->id] = parts.size() - 1;
      early[output->id] = inputs_early;
    }
    parts.back().nodes.push_back(&node);
  }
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
