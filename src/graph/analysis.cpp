#include "graph/analysis.hpp"

#include <algorithm>

namespace plait {

bool follows_from_shapes(const Node& node, FunctionRef<bool(size_t input)> is_known) {
  if (!node.op->is_foldable()) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* const input = node.inputs[i];
    if (input == nullptr || node.op->input_use(i) == InputUse::shape_only) continue;
    if (!is_known(i)) return false;
  }
  return true;
}

bool has_small_outputs(const Node& node) {
  return std::ranges::all_of(node.outputs, [](const Value* output) { return output->fact.is_small(); });
}

bool has_narrow_type(const Node& node) {
  const auto is_so = [](const Value* value) { return value != nullptr && is_narrow(value->fact.type); };
  return std::ranges::any_of(node.inputs, is_so) || std::ranges::any_of(node.outputs, is_so);
}

bool ShapeArithmetic::includes(const Node& node) {
  const auto is_known = [&](size_t i) {
    return node.inputs[i]->is_constant() || results_.contains(node.inputs[i]);
  };
  if (!has_small_outputs(node) || !follows_from_shapes(node, is_known)) return false;
  results_.insert(node.outputs.begin(), node.outputs.end());
  return true;
}

std::optional<AlignedAxes> aligned_axes(const Node& node, size_t output_axis) {
  const Fact& output = node.output()->fact;
  if (node.outputs.size() != 1 || output_axis >= output.rank()) return std::nullopt;
  std::vector<const Fact*> facts;
  for (const Value* input : node.inputs) {
    if (input != nullptr && !input->fact.ranked) return std::nullopt;
    facts.push_back(input != nullptr ? &input->fact : nullptr);
  }
  AlignedAxes axes(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    if (facts[i] == nullptr) continue;
    const AxisUse use = node.op->axis_use({facts, output, output_axis, i});
    if (use.kind == AxisUse::Kind::shared) continue;
    // A size that is not certainly the output's may turn out to be 1, and broadcast.
    if (use.kind == AxisUse::Kind::unknown || facts[i]->shape[use.axis] != output.shape[output_axis])
      return std::nullopt;
    axes[i] = use.axis;
  }
  const auto is_aligned = [](const std::optional<size_t>& axis) { return axis.has_value(); };
  return std::ranges::any_of(axes, is_aligned) ? std::optional(axes) : std::nullopt;
}

}  // namespace plait
