#include "passes/resolve_dynamic.hpp"

#include <algorithm>

#include "graph/body.hpp"
#include "graph/replace.hpp"
#include "ops/control/flow.hpp"

namespace plait::passes {
namespace {

// Covers the longest sequence of a text model, and bounds the time of a suppression.
constexpr size_t max_folded_elements = 8192;

}  // namespace

bool inline_branch(Graph& graph, Node& node) {
  const auto* const choice = node.op->as<If>();
  const auto branch = choice != nullptr ? If::taken_branch(node.input(0)->fact) : std::nullopt;
  if (!branch) return false;
  replace_node(graph, node, {splice(*choice->bodies()[*branch], node.inputs, graph, &node)});
  return true;
}

bool fold_selection(Graph& graph, Node& node) {
  const DynamicOp* const op = as_dynamic(*node.op);
  if (op == nullptr || as_flow(*op) != nullptr) return false;
  const auto is_small_constant = [](const Value* input) {
    if (input == nullptr) return true;
    // An empty tensor can have an axis of any length.
    const Tensor& constant = input->fact.constant;
    return input->fact.is_plannable() && constant && constant.size() <= max_folded_elements &&
           std::ranges::all_of(constant.shape(), [](size_t size) { return size <= max_folded_elements; });
  };
  if (!node.output()->fact.is_plannable() ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_small_constant))
    return false;

  std::vector<Tensor> inputs, outputs(node.outputs.size());
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs)
    inputs.push_back(input != nullptr ? aligned(input->fact.constant) : Tensor());
  try {
    op->run({inputs, outputs});
  } catch (const Error&) {
    rethrow_with_context(node.label(), Blame::model);
  }
  std::vector<Value*> results;
  results.reserve(outputs.size());
  for (Tensor& output : outputs) results.push_back(graph.add_constant(std::move(output)));
  replace_node(graph, node, {results});
  return true;
}

}  // namespace plait::passes
