// x[i] is exported as a Gather, which copies. As a Slice and a Squeeze it can be a view, which is how
// queries, keys and values are often taken from one tensor.
#include "graph/constants.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {

Rewrites gather_as_slice() {
  const Pattern x = any(), index = any();
  const Pattern gather = op<Gather>({x, index});
  const auto replace = [=](Edit& edit) -> Value* {
    const Fact& data = edit[x]->fact;
    // Integers are mostly sizes, for which one node is cheaper than two.
    if (!is_floating(data.type) || !data.ranked || edit[index]->fact.rank() != 0) return nullptr;
    const int64_t axis = edit.op<Gather>(gather).axis;
    const auto position = edit[index]->fact.known_integers();
    // Slice clamps an index that Gather would refuse.
    if (!position || !data.dim(axis).is_constant()) return nullptr;
    const int64_t size = data.dim(axis).value();
    const int64_t start = position->front() < 0 ? position->front() + size : position->front();
    if (start < 0 || start >= size) return nullptr;
    const auto list = [&](int64_t value) { return edit.constant(list_tensor<int64_t>({value})); };
    Value* const slice = edit.add(Slice(), {edit[x], list(start), list(start + 1), list(axis)});
    return edit.add(Reshape(Reshape::Kind::squeeze), {slice, list(axis)});
  };
  return {{"gather as view", gather, replace}};
}

}  // namespace plait::passes
