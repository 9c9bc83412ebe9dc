#include "graph/graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace plait {
namespace {

bool is_used(const Value* value) { return value->is_output || !value->readers.empty(); }

void note_use(Node* node, size_t index) {
  Value* const value = node->inputs[index];
  if (value == nullptr) return;
  node->reader_positions.resize(node->inputs.size());
  node->reader_positions[index] = value->readers.size();
  value->readers.push_back(node);
  value->reader_inputs.push_back(index);
}

/// The value's last use takes this one's place.
void forget_use(const Node* node, size_t index) {
  Value* const value = node->inputs[index];
  if (value == nullptr) return;
  const size_t position = node->reader_positions[index];
  value->readers[position] = value->readers.back();
  value->reader_inputs[position] = value->reader_inputs.back();
  value->readers[position]->reader_positions[value->reader_inputs[position]] = position;
  value->readers.pop_back();
  value->reader_inputs.pop_back();
}

void free_if_unused(Value* value) {
  if (value != nullptr && !is_used(value)) value->fact.constant = {};
}

}  // namespace

void apply_rules(const Op& op, const Inference& node, bool defer_shape_errors) {
  bool ranked = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.has(i)) continue;
    require(node.input(i).is_tensor() || op.is_dynamic(), "input {} is {}; expected a tensor", i,
            node.input(i));
    ranked = ranked && node.input(i).ranked;
  }
  op.infer_types(node);
  const auto takes_strings = [](const Fact* input) { return input != nullptr && !input->is_plannable(); };
  require<UnsupportedError>(op.is_dynamic() || (std::ranges::none_of(node.inputs, takes_strings) &&
                                                std::ranges::all_of(node.outputs, &Fact::is_plannable)),
                            "tensors of type string are not supported here");
  try {
    if (ranked || op.is_dynamic()) op.infer_shapes(node);
    for (const Fact& output : node.outputs) {
      if (const auto shape = output.concrete_shape()) element_count(*shape);
    }
  } catch (const Invalid&) {
    if (!defer_shape_errors) throw;
    for (Fact& output : node.outputs) output = {.type = output.type, .kind = output.kind};
  }
}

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
  if (!fact.is_tensor()) return;  // the items of a sequence may differ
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
  output_positions_.emplace(value, outputs_.size());
  outputs_.push_back(value);
}

std::vector<Fact> Graph::infer(const Node& node, size_t output_count) {
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back(input != nullptr ? &input->fact : nullptr);
  std::vector<Fact> outputs(output_count);
  try {
    apply_rules(*node.op, {inputs, outputs}, defers_shape_errors_);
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
  return insert(std::move(fresh), std::move(facts), before);
}

Node* Graph::insert(Node fresh, std::vector<Fact> facts, Node* before) {
  const auto position = nodes_.insert(before != nullptr ? before->position : nodes_.end(), std::move(fresh));
  Node* node = &*position;
  node->position = position;
  for (size_t i = 0; i < node->inputs.size(); ++i) note_use(node, i);
  for (Fact& fact : facts) node->outputs.emplace_back(add_value({}, std::move(fact)))->producer = node;
  return node;
}

// The facts are copied, not inferred again, so the symbols keep their meaning.
Graph Graph::subgraph(std::span<const Node* const> nodes, std::span<const Value* const> inputs,
                      std::span<const Value* const> outputs) const {
  Graph graph;
  graph.symbol_count_ = symbol_count_;
  std::unordered_map<const Value*, Value*> copies{{nullptr, nullptr}};
  const auto copy_of = [&](const Value* value) {
    const auto [entry, is_new] = copies.emplace(value, nullptr);
    if (is_new) entry->second = graph.add_value(value->name, value->fact);
    return entry->second;
  };
  for (const Value* input : inputs) graph.inputs_.push_back(copy_of(input));
  for (const Node* node : nodes) {
    Node fresh = *node;
    fresh.outputs.clear();
    for (Value*& input : fresh.inputs) input = copy_of(input);
    std::vector<Fact> facts;
    facts.reserve(node->outputs.size());
    for (const Value* output : node->outputs) facts.push_back(output->fact);
    const Node* copy = graph.insert(std::move(fresh), std::move(facts), nullptr);
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      copies[node->output(i)] = copy->output(i);
      copy->output(i)->name = node->output(i)->name;
    }
  }
  for (const Value* output : outputs) graph.add_output(copy_of(output));
  return graph;
}

Graph Graph::clone() const {
  std::vector<const Node*> nodes;
  for (const Node& node : nodes_) nodes.push_back(&node);
  return subgraph(nodes, inputs_, outputs_);
}

void Graph::refresh(Node* node) {
  std::vector<Fact> facts = infer(*node, node->outputs.size());
  for (size_t i = 0; i < facts.size(); ++i) node->outputs[i]->fact = std::move(facts[i]);
}

void Graph::set_input(Node* node, size_t index, Value* value) {
  if (index >= node->inputs.size()) node->inputs.resize(index + 1);
  forget_use(node, index);
  node->inputs[index] = value;
  note_use(node, index);
}

void Graph::replace(Value* old, Value* value) {
  if (old == value) return;
  while (!old->readers.empty()) set_input(old->readers.back(), old->reader_inputs.back(), value);
  if (old->is_output) {
    while (auto entry = output_positions_.extract(old)) {
      entry.key() = outputs_[entry.mapped()] = value;
      output_positions_.insert(std::move(entry));
    }
    value->is_output = true;
    old->is_output = false;
  }
  if (value->name.empty()) value->name = old->name;
}

void Graph::remove(Node* node) {
  for (size_t i = 0; i < node->inputs.size(); ++i) forget_use(node, i);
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
