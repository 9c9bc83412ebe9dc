// Attention as one operator. Rewrites and the reader make it; no file names it.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// The keys that a query may see, by their distance from its own position; all, on a side that has no bound.
/// Attention is causal if `after` is 0.
struct KeyWindow {
  bool is_bounded() const { return before || after; }

  std::optional<int64_t> before, after;
};

/// MatMul(Softmax(MatMul(q, k) * scale + mask, last axis), v), in float32, with the broadcasting of those
/// operators.
struct DotProductAttention final : Op {
  enum Input : size_t {
    queries,  ///< [..., S, D]
    keys,     ///< [..., D, T]
    values,   ///< [..., T, E]
    mask,     ///< it and all that follow are optional
    /// int64 [batch or 1]: where the first query stands among the keys. It makes the attention *windowed*:
    /// the rank is 4, and only the keys that `window` and `ends` leave are scored. A query gives zeros if
    /// there are none, or if its mask is -infinity for all of them.
    starts,
    ends,  ///< int64 [batch or 1]: each sample's first key that is padding
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  float scale = 1;
  /// Probabilities that are NaN, as in a row masked with -infinity throughout, count as 0.
  bool nan_to_zero = false;
  /// Where the mask is this or less, it stands in the score's place instead of being added to it.
  std::optional<float> fill;
  /// The rank is 4, and each head of the keys and values serves an equal run of the queries' heads.
  bool shares_heads = false;

  // These two are for windowed attention only.
  KeyWindow window;
  float cap = 0;  ///< if it is positive, a score becomes cap * tanh(score / cap) before the mask is added
};

}  // namespace plait
