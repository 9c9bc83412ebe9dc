// Exporters give grouped-query attention a copy of the keys and values for each head of queries (repeat_kv).
// The attention can share the heads instead.
#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/movement/generate.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/attention.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// The part of a Concat that is all of one element of a list of sizes; or null.
const Value* source_of_size(const Value& list, int64_t index) {
  if (list.producer == nullptr || list.producer->op->as<Concat>() == nullptr) return nullptr;
  for (const Value* part : list.producer->inputs) {
    if (part->fact.rank() != 1 || !part->fact.shape[0].is_constant()) return nullptr;
    if (index == 0 && part->fact.shape[0].is(1)) return part;
    index -= part->fact.shape[0].value();
    if (index < 0) return nullptr;
  }
  return nullptr;
}

/// A sum of sizes, such as the length of a cache, is no Dim. It is recognised by the value that holds it.
bool ask_for_same_size(const Value& a, int64_t in_a, const Value& b, int64_t in_b) {
  const auto left = a.fact.integers(), right = b.fact.integers();
  if (!left || !right || in_a >= std::ssize(*left) || in_b >= std::ssize(*right)) return false;
  const Value* const source = source_of_size(a, in_a);
  return (*left)[in_a] == (*right)[in_b] || (source != nullptr && source == source_of_size(b, in_b));
}

/// [batch, groups, keys, size] to [batch, groups, copies, keys, size] to [batch, groups * copies, keys,
/// size].
struct RepeatedHeads {
  /// Whether the match is that. The Expand has to leave the heads and their size alone, and the Reshape has
  /// to keep the batch and the keys apart.
  bool holds(const Edit& edit) const {
    const Fact &before = edit[column]->fact, &wide = edit[expanded]->fact, &after = edit[merged]->fact;
    if (before.rank() != 5 || wide.rank() != 5 || after.rank() != 4 || !before.shape[2].is(1)) return false;
    if (!wide.shape[2].is_constant() || wide.shape[2].value() < 1 ||
        wide.shape[1] * wide.shape[2] != after.shape[1] || wide.shape[4] != after.shape[3])
      return false;
    return wide.shape[0] == after.shape[0] || wide.shape[3] == after.shape[2] ||
           (ask_for_same_size(*edit[wide_sizes], 0, *edit[merged_sizes], 0) &&
            ask_for_same_size(*edit[wide_sizes], 3, *edit[merged_sizes], 2));
  }
  Dim groups(const Edit& edit) const { return edit[expanded]->fact.shape[1]; }

  /// One copy of each head. If the Expand might broadcast other axes too, it stays, as a view.
  Value* once(Edit& edit) const {
    Dims shape = edit[expanded]->fact.shape;
    shape.erase(2);
    const Node* const maker = edit[column]->producer;
    if (maker != nullptr && maker->op->as<Reshape>() != nullptr && maker->input(0)->fact.shape == shape)
      return maker->input(0);
    const auto list = [&](int64_t value) { return edit.constant(list_tensor<int64_t>({value})); };
    Value* const first = edit.add(Slice(), {edit[expanded], list(0), list(1), list(2)});
    return edit.add(Reshape(Reshape::Kind::squeeze), {first, list(2)});
  }

  Pattern column = any(), wide_sizes = any(), merged_sizes = any();
  Pattern expanded = op<Expand>({column, wide_sizes});
  Pattern merged = op<Reshape>(Reshape::Kind::reshape, {expanded, merged_sizes});
};

/// Models cut their mask to the length of the repeated keys, which would keep the copy alive.
Rewrite measure_unrepeated_heads() {
  const RepeatedHeads heads;
  const Pattern sizes = op<ShapeOf>({heads.merged});
  const auto replace = [=](Edit& edit) -> Value* {
    if (!heads.holds(edit)) return nullptr;
    const auto list = [&](const std::vector<int64_t>& values) { return edit.constant(list_tensor(values)); };
    Value* const copies = list({1, edit[heads.expanded]->fact.shape[2].value(), 1, 1});
    Value* const all = edit.add(Binary(Binary::Kind::mul), {edit.add(ShapeOf(), {heads.once(edit)}), copies});
    return edit.add(Slice(),
                    {all, list({edit.op<ShapeOf>(sizes).start}), list({edit.op<ShapeOf>(sizes).end})});
  };
  return {.name = "size of repeated heads", .match = sizes, .replace = replace, .may_share = true};
}

Rewrite attend_to_shared_heads() {
  const RepeatedHeads keys, values;
  const Pattern queries = any(), transposed = op<Transpose>({keys.merged});
  const Pattern attention = op<DotProductAttention>({queries, transposed, values.merged});
  const auto replace = [=](Edit& edit) -> Value* {
    DotProductAttention shared = edit.op<DotProductAttention>(attention);
    if (edit.result().rank() != 4 || edit[queries]->fact.rank() != 4 ||
        edit.op<Transpose>(transposed).perm != Axes{0, 1, 3, 2})
      return edit.decline("the tensors are not [batch, heads, steps, size]");
    if (!keys.holds(edit) || !values.holds(edit))
      return edit.decline("the sizes known at load do not show that whole heads are repeated");
    const Dim heads = edit[keys.merged]->fact.shape[1];
    if (keys.groups(edit) != values.groups(edit) || !heads.is_constant() ||
        edit[values.merged]->fact.shape[1] != heads)
      return edit.decline("the keys and the values do not repeat the same constant number of heads");
    std::vector<Value*> inputs = edit.root().inputs;
    // One head of queries would have broadcast over the copies.
    if (!shared.shares_heads && edit[queries]->fact.shape[1] != heads) {
      inputs[DotProductAttention::queries] =
          edit.add(Expand(), {edit[queries], edit.constant(list_tensor<int64_t>({heads.value(), 1, 1}))});
    }
    inputs[DotProductAttention::keys] = edit.add(edit.op<Transpose>(transposed), {keys.once(edit)});
    inputs[DotProductAttention::values] = values.once(edit);
    shared.shares_heads = true;
    return edit.add(shared, inputs);
  };
  return {.name = "repeated key heads", .match = attention, .replace = replace, .may_share = true};
}

}  // namespace

Rewrites share_key_heads() { return {measure_unrepeated_heads(), attend_to_shared_heads()}; }

}  // namespace plait::passes
