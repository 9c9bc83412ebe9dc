// Nodes that return their input as it is. Reshapes and transposes that do so go with their own kind.
#include <algorithm>

#include "ops/math/cast.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

bool keeps_shape(const Node& node) {
  const Fact& result = node.output()->fact;
  return result.ranked && result.shape == node.input(0)->fact.shape;
}

bool is_identity(const Node&) { return true; }
bool keeps_type(const Node& cast) { return cast.input(0)->fact.type == cast.output()->fact.type; }
bool has_one_input(const Node& concat) { return concat.inputs.size() == 1; }

/// A step of -1 keeps the shape too.
bool takes_everything(const Node& slice) {
  if (!keeps_shape(slice)) return false;
  if (slice.input(4) == nullptr) return true;
  const auto steps = slice.input(4)->fact.known_integers();
  return steps && std::all_of(steps->begin(), steps->end(), [](int64_t step) { return step > 0; });
}

/// The result's shape alone would not do: it assumes that the sizes fit, which only a run can check.
bool expands_nothing(const Node& expand) {
  const auto sizes = expand.input(1)->fact.integers();
  if (!sizes || !keeps_shape(expand)) return false;
  const Dims& shape = expand.input(0)->fact.shape;
  return std::equal(sizes->begin(), sizes->end(), shape.end() - sizes->size(),
                    [](Dim wanted, Dim size) { return wanted.is(1) || wanted == size; });
}

Rewrite remove_if(const Pattern& pattern, bool (*does_nothing)(const Node&)) {
  return {"no-op", pattern,
          [=](Edit& edit) { return does_nothing(edit.root()) ? edit.root().input(0) : nullptr; }};
}

}  // namespace

Rewrites remove_no_ops() {
  return {
      remove_if(op<Reshape>(Reshape::Kind::identity), is_identity),
      remove_if(op<Cast>(), keeps_type),
      remove_if(op<Concat>(), has_one_input),
      remove_if(op<Slice>(), takes_everything),
      remove_if(op<Expand>(), expands_nothing),
  };
}

}  // namespace plait::passes
