#include "backends/plugin/partition_op.hpp"

#include <algorithm>
#include <unordered_set>

namespace plait::plugin {
namespace {

bool can_evaluate(const Node& node, std::span<const Fact* const> inputs, std::span<const Fact> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (!inputs[i]->concrete_shape()) return false;
    if (node.op->input_use(i) != InputUse::shape_only && !known_elements(*inputs[i])) return false;
  }
  return std::all_of(outputs.begin(), outputs.end(),
                     [](const Fact& output) { return output.concrete_shape().has_value(); });
}

using Nodes = std::vector<Node*>;

/// Runs of nodes, in each of which all shapes are known before the launch.
std::vector<Nodes> cut(Graph& graph) {
  std::vector<Nodes> runs(1);
  std::unordered_set<const Node*> launched;
  for (Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* const input = node.inputs[i];
      if (input && node.op->input_use(i) == InputUse::decides_shape && launched.contains(input->producer)) {
        runs.emplace_back();
        launched.clear();
      }
    }
    if (!node.on_host) launched.insert(&node);
    runs.back().push_back(&node);
  }
  return runs;
}

void replace_with_one(Graph& graph, const Nodes& nodes) {
  const auto first =
      std::find_if(nodes.begin(), nodes.end(), [](const Node* node) { return !node->on_host; });
  if (first == nodes.end()) return;
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Node* node) { return !members.contains(node); };
  std::unordered_set<const Value*> taken;
  std::vector<Value*> inputs, outputs;
  for (const Node* node : nodes) {
    for (Value* input : node->inputs) {
      if (input && !input->is_constant() && is_outside(input->producer) && taken.insert(input).second)
        inputs.push_back(input);
    }
    for (Value* output : node->outputs) {
      if (output->is_output || std::any_of(output->readers.begin(), output->readers.end(), is_outside))
        outputs.push_back(output);
    }
  }

  auto op = std::make_shared<PartitionOp>(graph.subgraph(nodes, inputs, outputs));
  Node* const whole = graph.add_node(std::move(op), inputs, outputs.size(), (*first)->name, nodes.front());
  for (const Node* node : nodes) {
    if (!node->on_host) whole->absorb(*node);
  }
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace(outputs[i], whole->output(i));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph.remove(*node);
}

}  // namespace

PartitionOp::PartitionOp(Graph graph)
    : graph_(std::move(graph)), uses_(graph_.value_count(), InputUse::shape_only) {
  for (const Node& node : graph_.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Value* const input = node.inputs[i];
      if (input == nullptr) continue;
      // Each new signature is compiled from these, long after the model's file has gone.
      input->fact.constant = owned(input->fact.constant);
      InputUse use = node.op->input_use(i);
      if (use == InputUse::elements && node.on_host) use = InputUse::decides_shape;
      if (use != InputUse::shape_only && uses_[input->id] != InputUse::decides_shape) uses_[input->id] = use;
    }
  }
}

std::string_view PartitionOp::name() const { return "Partition"; }

void PartitionOp::infer_types(const Inference& node) const {
  for (size_t i = 0; i < node.outputs.size(); ++i) node.output(i).type = graph_.outputs()[i]->fact.type;
}

void PartitionOp::infer_shapes(const Inference& node) const {
  const std::vector<Fact> facts = infer(node.inputs);
  for (size_t i = 0; i < node.outputs.size(); ++i) node.output(i) = facts[graph_.outputs()[i]->id];
}

void PartitionOp::compute(const Arguments& /*node*/) const {
  fail<Error>("a plug-in's partition runs only on its device");
}

std::vector<Fact> PartitionOp::infer(std::span<const Fact* const> inputs) const {
  std::vector<Fact> facts(graph_.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) facts[graph_.inputs()[i]->id] = *inputs[i];
  for (const Node& node : graph_.nodes()) {
    for (const Value* input : node.inputs) {
      if (input != nullptr && input->is_constant()) facts[input->id] = input->fact;
    }
    const std::vector<const Fact*> operands = input_facts(node, facts);
    std::vector<Fact> results(node.outputs.size());
    try {
      apply_rules(*node.op, {operands, results});
      if (node.on_host && can_evaluate(node, operands, results)) evaluate(*node.op, operands, results);
    } catch (const Invalid& error) {
      fail("{}: {}", node.label(), error.what());
    }
    for (size_t i = 0; i < results.size(); ++i) facts[node.output(i)->id] = std::move(results[i]);
  }
  return facts;
}

std::vector<const Fact*> input_facts(const Node& node, const std::vector<Fact>& facts) {
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back(input != nullptr ? &facts[input->id] : nullptr);
  return inputs;
}

void collapse(Graph& graph) {
  // The nodes' rules have had their say. Any that refuses now is in a branch that may never run.
  graph.defer_shape_errors();
  for (const Nodes& nodes : cut(graph)) replace_with_one(graph, nodes);
}

}  // namespace plait::plugin
