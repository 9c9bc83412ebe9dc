#include "passes/optimize.hpp"

#include "passes/fold_constants.hpp"
#include "passes/rewrites.hpp"
#include "passes/share_sizes.hpp"

namespace plait {
namespace {

using namespace passes;

Rewrites join(std::initializer_list<Rewrites> groups) {
  Rewrites all;
  for (const Rewrites& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

void simplify(Graph& graph) {
  ConstantFolder folder(graph);
  SizeSharer sharer(graph);
  sweep(graph,
        join({remove_no_ops(), merge_transposes(), simplify_reshapes(), simplify_shape_arithmetic(),
              gather_as_slice()}),
        [&](Node& node) { return folder.fold(node) || sharer.share(node); });
}

void fuse(Graph& graph) {
  sweep(graph,
        join({fuse_silu(), fuse_hard_swish(), fuse_gelu(), fuse_layer_norm(), fuse_attention(),
              fuse_conv_affine(), fuse_conv_padding()}),
        [](Node&) { return false; });
}

}  // namespace

void optimize(Graph& graph) {
  graph.remove_unused();
  // Fusing waits until the shape arithmetic has gone, since a Shape node counts as a second reader.
  simplify(graph);
  fuse(graph);
}

}  // namespace plait
