#include "plan/partition.hpp"

#include <algorithm>
#include <limits>

namespace plait {
namespace {

constexpr size_t nowhere = std::numeric_limits<size_t>::max();

bool is_small(const Value& value) {
  const auto shape = value.fact.concrete_shape();
  return shape && static_cast<size_t>(element_count(*shape)) <= max_tracked_values;
}

/// Splits the nodes, and notes for each value the part that computes it.
std::vector<Part> split(const Graph& graph, std::vector<size_t>& part_of) {
  std::vector<Part> parts(1);
  std::vector<bool> early(graph.value_count());  // it can be computed while its part is specialised
  const auto is_inside = [&](const Value* value) { return part_of[value->id] == parts.size() - 1; };
  const auto is_early = [&](const Value* value) {
    return is_inside(value) ? early[value->id] : value->is_constant() || is_small(*value);
  };
  for (const Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      if (input && node.op->input_use(i) == InputUse::decides_shape && is_inside(input) && !is_early(input)) {
        parts.emplace_back();
      }
    }
    bool inputs_early = node.op->is_pure();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      if (input && node.op->input_use(i) != InputUse::shape_only && !is_early(input)) inputs_early = false;
    }
    for (const Value* output : node.outputs) {
      part_of[output->id] = parts.size() - 1;
      early[output->id] = inputs_early;
    }
    parts.back().nodes.push_back(&node);
  }
  return parts;
}

}  // namespace

std::vector<Part> partition(const Graph& graph) {
  std::vector<size_t> part_of(graph.value_count(), nowhere);
  std::vector<Part> parts = split(graph, part_of);
  parts.back().outputs.assign(graph.outputs().begin(), graph.outputs().end());
  if (parts.size() == 1) {
    parts[0].inputs.assign(graph.inputs().begin(), graph.inputs().end());
    return parts;
  }

  std::vector<size_t> last_taker(graph.value_count(), nowhere);
  const auto take = [&](const Value* value, size_t part) {
    if (!value || value->is_constant() || part_of[value->id] == part || last_taker[value->id] == part) return;
    if (value->producer && last_taker[value->id] == nowhere)
      parts[part_of[value->id]].outputs.push_back(value);
    last_taker[value->id] = part;
    parts[part].inputs.push_back(value);
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    for (const Node* node : parts[part].nodes) {
      for (const Value* input : node->inputs) take(input, part);
    }
  }
  for (const Value* output : graph.outputs()) take(output, parts.size() - 1);
  return parts;
}

}  // namespace plait
