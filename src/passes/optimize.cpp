#include "passes/optimize.hpp"

#include "ops/math/cast.hpp"
#include "ops/math/matmul.hpp"
#include "ops/quantized/quantize.hpp"
#include "ops/quantized/unpack.hpp"
#include "passes/fold_constants.hpp"
#include "passes/pick_early.hpp"
#include "passes/resolve_dynamic.hpp"
#include "passes/rewrites.hpp"
#include "passes/share_sizes.hpp"
#include "passes/widen_halves.hpp"

namespace plait {
namespace {

using namespace passes;

Rewrites join(std::initializer_list<Rewrites> groups) {
  Rewrites all;
  for (const Rewrites& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

bool dequantizes(const Node& node) { return node.op->as<DequantizeLinear>() != nullptr; }

bool unpacks_or_dequantizes(const Node& node) {
  return node.op->as<UnpackIntegers>() != nullptr || dequantizes(node);
}

bool widens_only_for_products(const Node& node) {
  const auto multiplies = [&](const Node* reader) {
    return (reader->op->as<MatMul>() != nullptr || reader->op->as<Gemm>() != nullptr) &&
           std::ranges::count(reader->inputs, node.output()) == 1 && reader->input(1) == node.output() &&
           !reader->input(0)->is_constant();
  };
  return narrow_matrix_behind(node.output()) != nullptr && !node.output()->is_output &&
         std::ranges::all_of(node.output()->readers, multiplies);
}

/// Leaves alone the nodes for which `stays` is true, if it is not null.
void simplify(Graph& graph, bool (*stays)(const Node&)) {
  ConstantFolder folder(graph);
  SizeSharer sharer(graph);
  sweep(graph,
        join({remove_no_ops(), merge_transposes(), simplify_reshapes(), simplify_shape_arithmetic(),
              gather_as_slice(), remove_mask_expansion()}),
        [&](Node& node) {
          if (stays != nullptr && stays(node)) return false;
          return folder.fold(node) || sharer.share(node) || inline_branch(graph, node) ||
                 fold_selection(graph, node);
        });
}

/// Comes before weights are folded, which would turn them into floats.
void compute_on_integers(Graph& graph) {
  simplify(graph, unpacks_or_dequantizes);
  sweep(graph, keep_weights_packed(), [](Node&) { return false; });
  ConstantFolder folder(graph);
  sweep(graph, join({stay_quantized(), multiply_as_qlinear()}),
        [&](Node& node) { return !dequantizes(node) && (folder.fold(node) || split_integers(graph, node)); });
  sweep(graph, multiply_integers(), [](Node&) { return false; });
}

void compute_halves_in_float(Graph& graph) {
  // GELU's constants are irrational. Only while they have their type is it known how far they were rounded.
  sweep(graph, fuse_gelu(), [](Node&) { return false; });
  widen_halves(graph);
}

void fuse(Graph& graph) {
  sweep(graph,
        join({fuse_silu(), fuse_hard_swish(), fuse_gelu(), fuse_layer_norm(), fuse_attention(),
              share_key_heads(), fuse_rotary(), fuse_conv_affine(), fuse_conv_padding(), pool_before_conv()}),
        [](Node&) { return false; });
}

}  // namespace

void optimize(Graph& graph, NarrowMatrices matrices) {
  graph.remove_unused();
  const FoldingAllowance allowance(graph);
  if (std::any_of(graph.nodes().begin(), graph.nodes().end(), dequantizes)) compute_on_integers(graph);
  // Fusing waits until the shape arithmetic has gone, since a Shape node counts as a second reader.
  const auto stays = matrices == NarrowMatrices::keep ? widens_only_for_products : nullptr;
  simplify(graph, stays);
  if (has_halves(graph)) {
    compute_halves_in_float(graph);
    simplify(graph, stays);
  }
  fuse(graph);
  pick_early(graph);
}

void fold_and_widen(Graph& graph) {
  graph.remove_unused();
  const FoldingAllowance allowance(graph);
  if (has_halves(graph)) widen_halves(graph);
  ConstantFolder folder(graph);
  sweep(graph, {}, [&](Node& node) { return folder.fold(node); });
}

}  // namespace plait
