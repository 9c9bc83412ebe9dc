// Two transposes are one, and one that keeps the order is none.
#include <algorithm>

#include "ops/movement/movement.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {

Rewrites merge_transposes() {
  const Pattern x = any();
  const Pattern inner = op<Transpose>({x});
  const Pattern outer = op<Transpose>({inner});

  const auto remove = [=](Edit& edit) -> Value* {
    if (!edit[x]->fact.ranked) return nullptr;
    const Axes order = edit.op<Transpose>(inner).permutation(edit[x]->fact.rank());
    return std::is_sorted(order.begin(), order.end()) ? edit[x] : nullptr;
  };
  const auto merge = [=](Edit& edit) -> Value* {
    if (!edit[x]->fact.ranked) return nullptr;
    const size_t rank = edit[x]->fact.rank();
    const Axes first = edit.op<Transpose>(inner).permutation(rank);
    Transpose merged;
    for (const int64_t axis : edit.op<Transpose>(outer).permutation(rank)) merged.perm.push_back(first[axis]);
    return edit.add(merged, {edit[x]});
  };
  return {{"idle transpose", inner, remove},
          {.name = "two transposes", .match = outer, .replace = merge, .may_share = true}};
}

}  // namespace plait::passes
