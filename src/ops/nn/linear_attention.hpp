// Attention as a recurrence over a matrix of state.
#pragma once

#include "graph/op.hpp"
#include "ops/support/attributes.hpp"

namespace plait {

/// In float32, to which the reader casts other types. Inputs: query, key and value, each
/// [batch, steps, heads * size]; optional state [batch, value heads, key size, value size], decay and rate.
/// Outputs: the result, the new state and, optionally, the state after each step.
struct LinearAttention final : Op {
  explicit LinearAttention(Attributes& attributes);
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t query_heads, key_heads, value_heads;
  float scale;  ///< 0 stands for 1 / sqrt(key size)
  bool decays, corrects;
};

}  // namespace plait
