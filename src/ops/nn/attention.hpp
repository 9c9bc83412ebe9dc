// Attention as one operator. Rewrites make it; no file names it.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// MatMul(Softmax(MatMul(q, k) * scale + mask, last axis), v), in float32, with the broadcasting of those
/// operators. Inputs: q [..., S, D], k [..., D, T], v [..., T, E], each of rank 2 or more, and an optional
/// mask.
struct DotProductAttention final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  float scale = 1;
  /// Probabilities that are NaN, as in a row masked with -infinity throughout, count as 0.
  bool nan_to_zero = false;
  /// Where the mask is this or less, it stands in the score's place instead of being added to it.
  std::optional<float> fill;
};

}  // namespace plait
