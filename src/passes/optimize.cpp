#include "passes/optimize.hpp"

#include "ops/quantized/quantize.hpp"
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

enum class QuantizedWeights { keep, fold };

void simplify(Graph& graph, QuantizedWeights weights = QuantizedWeights::fold) {
  ConstantFolder folder(graph);
  SizeSharer sharer(graph);
  sweep(graph,
        join({remove_no_ops(), merge_transposes(), simplify_reshapes(), simplify_shape_arithmetic(),
              gather_as_slice(), remove_mask_expansion()}),
        [&](Node& node) {
          if (weights == QuantizedWeights::keep && dequantizes(node)) return false;
          return folder.fold(node) || sharer.share(node) || inline_branch(graph, node) ||
                 fold_selection(graph, node);
        });
}

/// Comes before weights are folded, which would turn them into floats.
void compute_on_integers(Graph& graph) {
  simplify(graph, QuantizedWeights::keep);
  ConstantFolder folder(graph);
  sweep(graph, join({stay_quantized(), multiply_as_qlinear()}),
        [&](Node& node) { return !dequantizes(node) && folder.fold(node); });
  sweep(graph, multiply_integers(), [](Node&) { return false; });
}

void compute_halves_in_float(Graph& graph) {
  // GELU's constants are irrational. Only while they have their type is it known how far they were rounded.
  sweep(graph, fuse_gelu(), [](Node&) { return false; });
  widen_halves(graph);
  simplify(graph);
}

void fuse(Graph& graph) {
  sweep(graph,
        join({fuse_silu(), fuse_hard_swish(), fuse_gelu(), fuse_layer_norm(), fuse_attention(),
              fuse_conv_affine(), fuse_conv_padding(), pool_before_conv()}),
        [](Node&) { return false; });
}

}  // namespace

void optimize(Graph& graph) {
  graph.remove_unused();
  const FoldingAllowance allowance(graph);
  if (std::any_of(graph.nodes().begin(), graph.nodes().end(), dequantizes)) compute_on_integers(graph);
  // Fusing waits until the shape arithmetic has gone, since a Shape node counts as a second reader.
  simplify(graph);
  if (has_halves(graph)) compute_halves_in_float(graph);
  fuse(graph);
  pick_early(graph);
}

}  // namespace plait
