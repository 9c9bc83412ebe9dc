#include "passes/widen_halves.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/replace.hpp"
#include "ops/math/cast.hpp"

namespace plait::passes {
namespace {

bool holds_halves(const Value* value) { return value != nullptr && is_half(value->fact.type); }

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph) {}

  void visit(Node& node) {
    const auto* const cast = node.op->as<Cast>();
    const bool casts_up = cast != nullptr && (cast->to == DataType::float32 || cast->to == DataType::float64);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (was_widened(node.inputs[i]) && (casts_up || reads_shape(node, i)))
        graph_.set_input(&node, i, wide_.at(node.inputs[i]));
    }
    if (!holds_halves(node.output())) return;
    const bool has_wide_input = std::any_of(node.inputs.begin(), node.inputs.end(),
                                            [&](const Value* input) { return was_widened(input); });
    // Moving elements stays narrow until an input is wide. A table of embeddings then keeps its size, and
    // only the rows that a run gathers are widened.
    const Continuity continuity = node.op->continuity();
    if (continuity == Continuity::continuous || (continuity == Continuity::moves_elements && has_wide_input))
      widen(node);
  }

 private:
  /// An operator that gives floats may take their type from such an input.
  static bool reads_shape(const Node& node, size_t index) {
    return node.op->input_use(index) == InputUse::shape_only && is_index(node.output()->fact.type);
  }

  /// Whether it is the rounding of a float32 result that this pass has made.
  bool was_widened(const Value* value) const {
    const auto found = wide_.find(value);
    return found != wide_.end() && value->producer != nullptr && value->producer->input(0) == found->second;
  }

  Value* add_cast(Value* value, DataType type, Node& node) {
    Node* const cast = graph_.add_node(std::make_shared<Cast>(type), {value}, 1, node.name, &node);
    cast->absorb(node);
    return cast->output();
  }

  void widen(Node& node) {
    std::vector<Value*> inputs = node.inputs;
    for (Value*& input : inputs) {
      if (!holds_halves(input)) continue;
      Value*& wide = wide_[input];
      if (wide == nullptr) wide = add_cast(input, DataType::float32, node);
      input = wide;
    }
    Node* const twin = graph_.add_node(node.op, inputs, node.outputs.size(), node.name, &node);
    twin->attributes = node.attributes;
    std::vector<Value*> results = twin->outputs;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Value*& result = results[i];
      if (const DataType type = node.output(i)->fact.type; result->fact.type != type) {
        result = add_cast(result, type, node);
        wide_[result] = twin->output(i);
      }
    }
    replace_node(graph_, node, {.results = results, .heir = twin});
  }

  Graph& graph_;
  std::unordered_map<const Value*, Value*> wide_;  // the float32 form of a narrow value
};

}  // namespace

bool has_halves(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(),
                     [](const Node& node) { return holds_halves(node.output()); });
}

void widen_halves(Graph& graph) {
  Widener widener(graph);
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) widener.visit(*next++);
  graph.remove_unused();
}

}  // namespace plait::passes
