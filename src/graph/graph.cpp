#include "graph/graph.hpp"

#include <algorithm>

namespace plait {
namespace {

bool is_used(const Value* value) { return value->is_output || !value->readers.empty(); }

void forget_reader(Value* value, const Node* reader) {
  if (value == nullptr) return;
  *std::find(value->readers.rbegin(), value->readers.rend(), reader) = value->readers.back();
  value->readers.pop_back();
}

void free_if_unused(Value* value) {
  if (value != nullptr && !is_used(value)) value->fact.constant = {};
}

}  // namespace

void Node::absorb(const Node& other) {
  if (other.origins.empty()) origins.emplace_back(other.name, other.op->name());
  origins.insert(origins.end(), other.origins.begin(), other.origins.end());
}

std::string Node::label() const { return fmt::format("node '{}' ({})", name, op->name()); }

Value* Graph::add_value(std::string name, Fact fact) {
  Value& value = values_.emplace_back();
  value.name = std::move(name);
  value.fact = std::move(fact);
  value.id = values_.size() - 1;
  return &value;
}

void Graph::name_unknown_sizes(Fact& fact) {
  for (Dim& dim : fact.shape) {
    if (dim.is_unknown() && symbol_count_ < Dim::max_symbol) dim = Dim::symbol(++symbol_count_);
  }
}

Value* Graph::add_input(std::string name, Fact fact) {
  name_unknown_sizes(fact);
  return inputs_.emplace_back(add_value(std::move(name), std::move(fact)));
}

Value* Graph::add_constant(Tensor tensor, std::string name) {
  return add_value(std::move(name), Fact::of(std::move(tensor)));
}

void Graph::add_output(Value* value) {
  value->is_output = true;
  outputs_.push_back(value);
}

std::vector<Fact> Graph::infer(const Node& node, size_t output_count) {
  std::vector<const Fact*> inputs;
  bool ranked = true;
  for (const Value* input : node.inputs) {
    inputs.push_back(input != nullptr ? &input->fact : nullptr);
    ranked = ranked && (input == nullptr || input->fact.ranked);
  }
  std::vector<Fact> outputs(output_count);
  try {
    node.op->infer_types({inputs, outputs});
    if (ranked) node.op->infer_shapes({inputs, outputs});
    for (const Fact& output : outputs) {
      if (const auto shape = output.concrete_shape()) element_count(*shape);
    }
  } catch (const Error&) {
    rethrow_with_context(node.label(), Blame::model);
  }
  for (Fact& output : outputs) name_unknown_sizes(output);
  return outputs;
}

Node* Graph::add_node(OpPtr op, std::vector<Value*> inputs, size_t output_count, std::string name,
                      Node* before) {
  Node fresh;
  fresh.name = std::move(name);
  fresh.op = std::move(op);
  fresh.inputs = std::move(inputs);
  std::vector<Fact> facts = infer(fresh, output_count);

  const auto position = nodes_.insert(before != nullptr ? before->position : nodes_.end(), std::move(fresh));
  Node* node = &*position;
  node->position = position;
  for (Value* input : node->inputs) {
    if (input != nullptr) input->readers.push_back(node);
  }
  for (Fact& fact : facts) node->outputs.emplace_back(add_value({}, std::move(fact)))->producer = node;
  return node;
}

void Graph::refresh(Node* node) {
  std::vector<Fact> facts = infer(*node, node->outputs.size());
  for (size_t i = 0; i < facts.size(); ++i) node->outputs[i]->fact = std::move(facts[i]);
}

void Graph::set_input(Node* node, size_t index, Value* value) {
  if (index >= node->inputs.size()) node->inputs.resize(index + 1);
  if (value != nullptr) value->readers.push_back(node);
  forget_reader(node->inputs[index], node);
  node->inputs[index] = value;
}

void Graph::replace(Value* old, Value* value) {
  if (old == value) return;
  for (Node* reader : old->readers) {
    *std::find(reader->inputs.begin(), reader->inputs.end(), old) = value;
    value->readers.push_back(reader);
  }
  old->readers.clear();
  if (old->is_output) {
    std::replace(outputs_.begin(), outputs_.end(), old, value);
    value->is_output = true;
    old->is_output = false;
  }
  if (value->name.empty()) value->name = old->name;
}

void Graph::remove(Node* node) {
  for (Value* input : node->inputs) forget_reader(input, node);
  for (Value* input : node->inputs) free_if_unused(input);
  for (Value* output : node->outputs) output->producer = nullptr;
  nodes_.erase(node->position);
}

void Graph::remove_unused() {
  for (auto next = nodes_.end(); next != nodes_.begin();) {
    Node& node = *std::prev(next);
    if (std::any_of(node.outputs.begin(), node.outputs.end(), is_used)) {
      --next;
    } else {
      remove(&node);
    }
  }
  for (Value& value : values_) free_if_unused(&value);
}

}  // namespace plait
