#include "graph/body.hpp"

#include <algorithm>

#include "base/checkpoint.hpp"
#include "graph/analysis.hpp"

namespace plait {
namespace {

/// Shape arithmetic and conditions are worth computing; weights are not.
bool is_cheap_to_evaluate(const Node& node, const Inference& facts) {
  const auto has_shape = [](const Fact* input) { return input == nullptr || input->concrete_shape(); };
  const auto is_known = [&](size_t i) { return facts.input(i).is_small() && known_elements(facts.input(i)); };
  return std::ranges::all_of(facts.outputs, &Fact::is_small) &&
         std::ranges::all_of(facts.inputs, has_shape) && follows_from_shapes(node, is_known);
}

void infer_node(const Node& source, const Inference& node) {
  const Op& op = *source.op;
  const auto is_ranked = [](const Fact* input) { return input == nullptr || input->ranked; };
  if (op.is_dynamic() || std::all_of(node.inputs.begin(), node.inputs.end(), is_ranked))
    op.infer_shapes(node);
  if (!is_cheap_to_evaluate(source, node)) return;
  // Few elements can still be any amount of work, as RoiAlign's samples are.
  int64_t allowed = 0;
  if (finishes_within(allowed, [&] { evaluate(op, node.inputs, node.outputs); })) return;
  for (Fact& output : node.outputs) output.constant = {};
}

}  // namespace

Fact outline(const Fact& fact) {
  Fact result{.type = fact.type, .ranked = fact.ranked, .shape = fact.shape, .kind = fact.kind};
  for (Dim& size : result.shape) {
    if (!size.is_constant()) size = Dim::unknown();
  }
  return result;
}

bool widen(Fact& fact, const Fact& other) {
  if (!fact.ranked) return false;
  if (!other.ranked || other.rank() != fact.rank()) {
    fact.ranked = false;
    fact.shape = {};
    return true;
  }
  bool changed = false;
  for (size_t axis = 0; axis < fact.rank(); ++axis) {
    if (fact.shape[axis].is_unknown() || fact.shape[axis] == other.shape[axis]) continue;
    fact.shape[axis] = Dim::unknown();
    changed = true;
  }
  return changed;
}

std::vector<Fact> infer_outputs(const Graph& graph, std::span<const Fact> inputs) {
  std::vector<const Fact*> known(graph.value_count());  // by id; null for a constant
  for (size_t i = 0; i < graph.inputs().size(); ++i) known[graph.inputs()[i]->id] = &inputs[i];
  const auto fact_of = [&](const Value* value) -> const Fact* {
    if (value == nullptr) return nullptr;
    return known[value->id] != nullptr ? known[value->id] : &value->fact;
  };
  std::deque<std::vector<Fact>> results;
  std::vector<const Fact*> taken;
  for (const Node& node : graph.nodes()) {
    taken.clear();
    for (const Value* input : node.inputs) taken.push_back(fact_of(input));
    std::vector<Fact>& made = results.emplace_back(node.outputs.size());
    for (size_t i = 0; i < made.size(); ++i) {
      const Fact& own = node.output(i)->fact;
      made[i] = {.type = own.type, .kind = own.kind};
      known[node.output(i)->id] = &made[i];
    }
    try {
      infer_node(node, {taken, made});
    } catch (const Error&) {
      rethrow_with_context(node.label(), Blame::model);
    }
  }
  std::vector<Fact> outputs;
  outputs.reserve(graph.outputs().size());
  for (const Value* output : graph.outputs()) outputs.push_back(outline(*fact_of(output)));
  return outputs;
}

std::vector<Value*> splice(const Graph& body, std::span<Value* const> inputs, Graph& target, Node* before) {
  std::vector<Value*> copies(body.value_count());
  for (size_t i = 0; i < body.inputs().size(); ++i) copies[body.inputs()[i]->id] = inputs[i];
  // The values lose their names, which are not unique outside the body.
  const auto copies_of = [&](std::vector<Value*> values) {
    for (Value*& value : values) {
      if (value == nullptr) continue;
      Value*& copy = copies[value->id];
      if (copy == nullptr) copy = target.add_constant(value->fact.constant);
      value = copy;
    }
    return values;
  };
  for (const Node& node : body.nodes()) {
    Node* const copy =
        target.add_node(node.op, copies_of(node.inputs), node.outputs.size(), node.name, before);
    copy->origins = node.origins;
    copy->attributes = node.attributes;
    for (size_t i = 0; i < node.outputs.size(); ++i) copies[node.output(i)->id] = copy->output(i);
  }
  return copies_of(body.outputs());
}

}  // namespace plait
