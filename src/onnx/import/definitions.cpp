#include "onnx/import/definitions.hpp"

namespace plait::onnx {
namespace {

std::string describe(const Definition& definition) {
  if (definition.node != nullptr) return definition.node->label();
  return definition.initializer != nullptr ? "an initializer" : "an input";
}

}  // namespace

Definitions::Definitions(const GraphProto& graph) : nodes_(graph.nodes) {
  by_name_.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  for (const ValueInfoProto& input : graph.inputs) {
    const std::string& name = input.declaration.name;
    require(!name.empty(), "an input of the graph has no name");
    require(by_name_.emplace(name, Definition{.input = &input}).second, "the input '{}' is defined twice",
            name);
  }
  for (const InitializerProto& initializer : graph.initializers) {
    if (initializer.name.empty()) continue;
    Definition& definition = by_name_[initializer.name];
    require(definition.initializer == nullptr, "the initializer '{}' is defined twice", initializer.name);
    definition.initializer = &initializer;
  }
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      const auto [known, fresh] = by_name_.emplace(name, Definition{.node = &node});
      if (!fresh) fail("'{}' is defined twice: by {} and by {}", name, describe(known->second), node.label());
    }
  }
}

Definition* Definitions::find(std::string_view name) {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &found->second : nullptr;
}

std::vector<bool> Definitions::mark_needed(const Names& outputs) {
  std::vector<bool> needed(nodes_.size());
  std::vector<const NodeProto*> pending;
  const auto mark = [&](Definition& definition) {
    definition.needed = true;
    if (definition.node == nullptr || needed[index_of(definition.node)]) return;
    needed[index_of(definition.node)] = true;
    pending.push_back(definition.node);
  };
  for (const std::string_view name : outputs) mark(by_name_.at(name));
  while (!pending.empty()) {
    const NodeProto& node = *pending.back();
    pending.pop_back();
    for (const std::string_view name : node.inputs) {
      if (name.empty()) continue;
      Definition* const definition = find(name);
      if (definition == nullptr) fail("{}: its input '{}' is not defined", node.label(), name);
      mark(*definition);
    }
  }
  return needed;
}

std::vector<const NodeProto*> Definitions::schedule(const Names& outputs) {
  enum class State : char { waiting, open, placed };
  struct Visit {
    const NodeProto* node;
    size_t next_input = 0;
  };
  const std::vector<bool> needed = mark_needed(outputs);
  std::vector<State> states(nodes_.size(), State::waiting);
  std::vector<const NodeProto*> order;
  std::vector<Visit> path;  // explicit, since a chain of nodes may be longer than the stack is deep
  const auto open = [&](const NodeProto* node) {
    if (states[index_of(node)] != State::waiting) return;
    states[index_of(node)] = State::open;
    path.push_back({node});
  };
  for (const NodeProto& root : nodes_) {
    if (needed[index_of(&root)]) open(&root);
    while (!path.empty()) {
      const NodeProto* const node = path.back().node;
      if (path.back().next_input == node->inputs.size()) {
        states[index_of(node)] = State::placed;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const std::string_view name = node->inputs[path.back().next_input++];
      const NodeProto* const producer = name.empty() ? nullptr : by_name_.at(name).node;
      if (producer == nullptr) continue;
      if (states[index_of(producer)] == State::open) {
        fail("the graph has a cycle: {} reads '{}', which depends on its own output", node->label(), name);
      }
      open(producer);
    }
  }
  return order;
}

}  // namespace plait::onnx
