#include "backends/cpu/fuse.hpp"

#include "backends/common/fuse.hpp"
#include "backends/common/fused.hpp"
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/sibling_products.hpp"
#include "backends/cpu/tied_weights.hpp"
#include "graph/replace.hpp"

namespace plait::cpu {
namespace {

using ElementwiseOp = kernels::Elementwise::Op;

/// Makes it a core, which the shared fusion then extends as it does any other.
void adopt_conv_transpose(Graph& graph, Node& node) {
  const auto* conv = node.op->as<ConvTranspose>();
  if (conv == nullptr || !computes_in_float(node) || !has_packable_filters(node)) return;
  node.op = std::make_shared<Fused>(*conv, conv->name());
  graph.set_input(&node, Fused::input_count - 1, nullptr);
}

/// An activation that takes a pass of its own can scale and shift its result on the way.
void absorb_into_activation(Graph& graph, Node& node) {
  const Fused* affine = fused_with<ElementwiseOp>(node);
  if (affine == nullptr || affine->activation) return;
  const auto op = std::get<ElementwiseOp>(affine->core);
  if (op != ElementwiseOp::mul && op != ElementwiseOp::multiply_add) return;
  Value* x = node.input(Fused::x);
  const Fused* source = x->producer != nullptr ? x->producer->op->as<Fused>() : nullptr;
  if (source == nullptr || x->only_reader() != &node || !source->activation.needs_pass() ||
      source->activation.scale != 1 || source->activation.shift != 0) {
    return;
  }
  const Fact& factor = node.input(Fused::operand)->fact;
  if (!factor.known_float() || factor.rank() > x->fact.rank()) return;

  auto extended = std::make_shared<Fused>(*source);
  extended->activation.scale = factor.known_float().value();
  // The addend of a multiply-add has its factor's shape, so it is one number too.
  if (const Value* addend = node.input(Fused::addend))
    extended->activation.shift = addend->fact.known_float().value();
  extended->label += "+" + affine->label;
  Node* const core = x->producer;
  fuse_nodes(graph, node, {&core, 1}, core->name, std::move(extended), core->inputs);
}

}  // namespace

void fuse_for_cpu(Graph& graph, bool may_absorb) {
  for (Node& node : graph.nodes()) adopt_conv_transpose(graph, node);
  if (!may_absorb) return adopt_singly(graph);
  fuse(graph);
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();)
    absorb_into_activation(graph, *next++);
  tie_weights(graph);
  tie_block_tables(graph);
  fuse_sibling_products(graph);
}

}  // namespace plait::cpu
