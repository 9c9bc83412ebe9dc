// Where broadcasts its condition by itself. PyTorch's expand_as does it beforehand, which makes a mask as
// large as the scores that it selects from, and gives them a second reader.
#include "ops/math/binary.hpp"
#include "ops/movement/movement.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {

Rewrites remove_mask_expansion() {
  const Pattern condition = any(), target = any(), a = any(), b = any();
  const auto replace = [=](Edit& edit) -> Value* {
    const auto sizes = edit[target]->fact.integers();
    const auto has_sizes = [&](const Fact& fact) {
      return fact.ranked && std::equal(sizes->begin(), sizes->end(), fact.shape.begin(), fact.shape.end());
    };
    if (!sizes || (!has_sizes(edit[a]->fact) && !has_sizes(edit[b]->fact))) return nullptr;
    return edit.add(Where(), {edit[condition], edit[a], edit[b]});
  };
  return {{.name = "expanded mask",
           .match = op<Where>({op<Expand>({condition, target}), a, b}),
           .replace = replace,
           .may_share = true}};
}

}  // namespace plait::passes
