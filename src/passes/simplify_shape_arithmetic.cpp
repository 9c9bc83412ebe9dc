// Shortens the ways in which exporters compute lists of sizes. Every node that is left runs for each new
// input shape.
#include <algorithm>

#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/generate.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// Neighbouring sizes that are picked out of a shape are a Shape with a start and an end.
Rewrite narrow_shape() {
  const Pattern x = any();
  const Pattern shape = op<ShapeOf>({x});
  const Pattern picked = op<Gather>({shape});
  const auto replace = [=](Edit& edit) -> Value* {
    const std::vector<Dim>& wanted = edit.result().tracked;
    const Dims& sizes = edit[x]->fact.shape;
    const Dim* const found = std::search(sizes.begin(), sizes.end(), wanted.begin(), wanted.end());
    if (edit.result().rank() != 1 || wanted.empty() || found == sizes.end()) return nullptr;
    ShapeOf part;
    part.start = found - sizes.begin();
    part.end = part.start + std::ssize(wanted);
    return edit.add(part, {edit[x]});
  };
  return {.name = "part of a shape",
          .match = either({op<Reshape>({picked}), picked, op<Slice>({shape})}),
          .replace = replace,
          .may_share = true};
}

/// The elements of a tensor of rank 1; empty if they are not tracked.
std::vector<Dim> list_of(const Value* value) {
  return value->fact.rank() == 1 ? value->fact.integers().value_or(std::vector<Dim>()) : std::vector<Dim>();
}

/// Symbols are never negative, so a product of them has the sign of its factor, or is 0.
std::optional<bool> are_equal(Dim a, Dim b) {
  if (a.is_unknown() || !b.is_constant()) return std::nullopt;
  if (a.is_constant()) return a == b;
  if (a.value() > 0 && b.value() < 0) return false;
  return std::nullopt;
}

/// PyTorch writes expand(n, -1) as Where(sizes == -1, ones, sizes). Which elements are -1 is known at load,
/// and a Gather that picks them keeps the sizes tracked.
Rewrite decide_where() {
  const Pattern sizes = any(), marks = any(), chosen = any();
  const auto replace = [=](Edit& edit) -> Value* {
    const std::vector<Dim> left = list_of(edit[sizes]), right = list_of(edit[marks]);
    const size_t count = left.size();
    if (count == 0 || right.size() != count || list_of(edit[chosen]).size() != count) return nullptr;
    std::vector<int64_t> picks;
    for (size_t i = 0; i < count; ++i) {
      const std::optional<bool> equal = are_equal(left[i], right[i]);
      if (!equal) return nullptr;
      picks.push_back(static_cast<int64_t>(*equal ? i : count + i));
    }
    Value* const both = edit.add(Concat(), {edit[chosen], edit[sizes]});
    return edit.add(Gather(), {both, edit.constant(list_tensor(picks))});
  };
  const Pattern condition = op<Binary>(Binary::Kind::equal, {sizes, marks});
  return {.name = "known choice of sizes",
          .match = op<Where>({condition, chosen, sizes}),
          .replace = replace,
          .may_share = true};
}

}  // namespace

Rewrites simplify_shape_arithmetic() { return {narrow_shape(), decide_where()}; }

}  // namespace plait::passes
