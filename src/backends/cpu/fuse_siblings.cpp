// Finding the products that can share a pass, and the rules of the operator that stands for them.
#include <unordered_map>

#include "backends/cpu/sibling_products.hpp"
#include "graph/replace.hpp"
#include "ops/support/rules.hpp"

namespace plait::cpu {
namespace {

/// Null unless the node is a dense layer with nothing but a bias and an activation.
const Fused::Dense* plain_dense(const Node* node) {
  const Fused* op = node != nullptr ? fused_with<Fused::Dense>(*node) : nullptr;
  const bool is_plain = op != nullptr && !op->input_activation && node->input(Fused::residual) == nullptr &&
                        node->input(Fused::input_scale) == nullptr &&
                        node->input(Fused::input_shift) == nullptr && node->output()->fact.ranked;
  return is_plain ? &std::get<Fused::Dense>(op->core) : nullptr;
}

/// Whether both take the same rows in the same form.
bool are_siblings(const Node* first, const Node* second) {
  const Fused::Dense *a = plain_dense(first), *b = plain_dense(second);
  if (a == nullptr || b == nullptr || first->input(Fused::x) != second->input(Fused::x)) return false;
  if (!a->quantized || !b->quantized) return !a->quantized && !b->quantized;
  return a->quantized->format == b->quantized->format && a->quantized->depth == b->quantized->depth &&
         a->quantized->may_round_input == b->quantized->may_round_input;
}

std::pair<OpPtr, std::vector<Value*>> join_products(std::span<Node* const> nodes, bool is_gated) {
  auto op = std::make_shared<SiblingProducts>();
  op->is_gated = is_gated;
  std::vector<Value*> inputs;
  for (const Node* node : nodes) {
    op->members.push_back(*node->op->as<Fused>());
    for (size_t i = 0; i < Fused::input_count; ++i) inputs.push_back(node->input(i));
  }
  return {std::move(op), std::move(inputs)};
}

void fuse_gate(Graph& graph, Node& node) {
  using Kind = kernels::Elementwise::Op;
  const Fused* op = fused_with<Kind>(node);
  if (op == nullptr || std::get<Kind>(op->core) != Kind::mul || op->activation || op->input_activation ||
      std::ranges::count(node.inputs, nullptr) + 2 != std::ssize(node.inputs))
    return;
  const Value *gate = node.input(Fused::x), *up = node.input(Fused::operand);
  Node* const members[] = {gate->producer, up->producer};
  if (gate == up || gate->only_reader() != &node || up->only_reader() != &node ||
      !are_siblings(members[0], members[1]) || gate->fact.shape.back() != up->fact.shape.back())
    return;
  auto [joined, inputs] = join_products(members, true);
  fuse_nodes(graph, node, members, members[0]->name, std::move(joined), std::move(inputs));
}

/// Only products that round their rows have work to share.
void fuse_readers(Graph& graph, std::span<Node* const> members) {
  auto [joined, inputs] = join_products(members, false);
  Node* const fused =
      graph.add_node(std::move(joined), std::move(inputs), members.size(), members[0]->name, members[0]);
  for (size_t i = 0; i < members.size(); ++i) {
    fused->output(i)->fact = members[i]->output()->fact;
    replace_node(graph, *members[i], {.results = {&fused->outputs[i], 1}, .heir = fused});
  }
}

}  // namespace

std::string_view SiblingProducts::name() const { return is_gated ? "GatedProducts" : "SiblingProducts"; }

void SiblingProducts::infer_types(const Inference& node) const {
  for (Fact& output : node.outputs) output.type = DataType::float32;
}

void SiblingProducts::infer_shapes(const Inference& node) const {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    std::array<const Fact*, Fused::input_count> own{};
    for (size_t k = 0, first = i * own.size(); k < own.size(); ++k)
      own[k] = node.has(first + k) ? &node.input(first + k) : nullptr;
    node.output(i) = core_fact(members[i], own);
  }
}

AxisUse SiblingProducts::axis_use(const AxisQuestion& question) const {
  if (question.axis + 1 >= question.output.rank()) return {};
  return question.index % Fused::input_count == Fused::x ? question.broadcasts() : AxisUse::shared();
}

void SiblingProducts::compute(const Arguments& /*node*/) const {
  fail<Error>("{} runs only on the CPU's kernels", name());
}

void fuse_sibling_products(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) fuse_gate(graph, *next++);
  // Each value's first such reader, and those that suit it.
  constexpr size_t most_members = 4;
  std::vector<std::vector<Node*>> families;
  std::unordered_map<const Value*, size_t> family_of;
  for (Node& node : graph.nodes()) {
    const Fused::Dense* dense = plain_dense(&node);
    if (dense == nullptr || !dense->quantized || !dense->quantized->may_round_input) continue;
    const auto [found, is_new] = family_of.emplace(node.input(Fused::x), families.size());
    if (is_new) families.emplace_back();
    std::vector<Node*>& family = families[found->second];
    if (is_new || (family.size() < most_members && are_siblings(family[0], &node))) family.push_back(&node);
  }
  for (const std::vector<Node*>& family : families) {
    if (family.size() > 1) fuse_readers(graph, family);
  }
}

}  // namespace plait::cpu
