// Gives reshapes constant targets, so that the arithmetic that computed those goes, and merges chains of
// them. Each rewrite holds for every size that the symbols may take, 0 included.
#include <algorithm>
#include <numeric>

#include "graph/constants.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

using Kind = Reshape::Kind;
using Target = std::vector<int64_t>;

/// A Reshape's target with each 0 that copies a size replaced by that size.
std::optional<Dims> requested_sizes(const Node& node) {
  const Fact& x = node.input(0)->fact;
  const auto target = node.input(1)->fact.integers();
  if (!target || !node.output()->fact.ranked) return std::nullopt;
  Dims sizes{std::span<const Dim>(*target)};
  if (node.op->as<Reshape>()->allow_zero) return sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].is(0)) sizes[axis] = x.shape[axis];
  }
  return sizes;
}

/// Whether the node is sure to give the shape of its fact. A shape rule assumes that the sizes fit; where
/// they might not, the node has to stay as it is, to refuse them.
bool is_proven(const Node& node) {
  const Fact& x = node.input(0)->fact;
  const Fact& result = node.output()->fact;
  if (!result.ranked || product(x.shape) != product(result.shape)) return false;
  if (node.op->as<Reshape>()->kind != Kind::reshape)
    return node.input(1) == nullptr || node.input(1)->is_constant();
  const auto sizes = requested_sizes(node);
  return sizes && std::equal(sizes->begin(), sizes->end(), result.shape.begin(),
                             [](Dim wanted, Dim size) { return wanted.is(-1) || wanted == size; });
}

/// Spells `to` with constants, with 0 for a size that `from` has at the same place, and with at most one -1.
std::optional<Target> constant_target(const Dims& from, const Dims& to) {
  Target target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is(0)) return std::nullopt;
    const bool is_copy = axis < from.size() && from[axis] == to[axis];
    target.push_back(to[axis].is_constant() ? to[axis].value() : is_copy ? 0 : -1);
  }
  // A copied size may be 0, which would leave -1 undecided.
  const auto open = std::count(target.begin(), target.end(), -1);
  const auto copied = std::count(target.begin(), target.end(), 0);
  if (open > 1 || (open == 1 && copied > 0)) return std::nullopt;
  return target;
}

/// The root's result, reshaped from `x` in at most one node; null if a constant cannot say how.
Value* reshape_directly(Edit& edit, Value* x) {
  if (x->fact.shape == edit.result().shape) return x;
  const auto target = constant_target(x->fact.shape, edit.result().shape);
  return target ? edit.add(Reshape(Kind::reshape), {x, edit.constant(list_tensor(*target))}) : nullptr;
}

Value* simplify_one(Edit& edit) {
  const Node& node = edit.root();
  if (!is_proven(node)) return nullptr;
  const bool is_settled = node.input(1) == nullptr || node.input(1)->is_constant();
  if (is_settled && node.input(0)->fact.shape != edit.result().shape) return nullptr;
  return reshape_directly(edit, node.input(0));
}

Rewrite merge_chain() {
  const Pattern x = any();
  const Pattern inner = op<Reshape>({x});
  const auto replace = [=](Edit& edit) {
    return is_proven(edit.node(inner)) && is_proven(edit.root()) ? reshape_directly(edit, edit[x]) : nullptr;
  };
  return {.name = "two reshapes", .match = op<Reshape>({inner}), .replace = replace, .may_share = true};
}

/// PyTorch's dynamo exporter swaps the last two axes of attention's keys by way of rank 3, which hides both
/// their sizes and their strides.
Rewrite transpose_without_flattening() {
  const Pattern x = any();
  const Pattern flat = op<Reshape>(Kind::reshape, {x});
  const Pattern swapped = op<Transpose>({flat});
  const auto replace = [=](Edit& edit) -> Value* {
    Dims shape = edit[x]->fact.shape;
    const size_t rank = shape.size();
    const auto middle = requested_sizes(edit.node(flat));
    if (rank < 3 || !middle || middle->size() != 3 || middle->slice(1, 3) != shape.slice(rank - 2, rank))
      return nullptr;
    if (!(*middle)[0].is(-1) && (*middle)[0] != product(shape.slice(0, rank - 2))) return nullptr;
    std::swap(shape[rank - 2], shape[rank - 1]);
    if (edit.op<Transpose>(swapped).perm != Axes{0, 2, 1} || requested_sizes(edit.root()) != shape)
      return nullptr;
    Transpose transpose;
    transpose.perm.resize(rank);
    std::iota(transpose.perm.begin(), transpose.perm.end(), 0);
    std::swap(transpose.perm[rank - 2], transpose.perm[rank - 1]);
    return edit.add(transpose, {edit[x]});
  };
  return {.name = "flattened transpose",
          .match = op<Reshape>(Kind::reshape, {swapped}),
          .replace = replace,
          .may_share = true};
}

}  // namespace

Rewrites simplify_reshapes() {
  return {transpose_without_flattening(), merge_chain(), {"constant reshape", op<Reshape>(), simplify_one}};
}

}  // namespace plait::passes
