// A DotProductAttention whose keys and values a State keeps. It takes the place of that node, and of the
// Concats before it, in the runs of such a state; it is never part of a graph.
#pragma once

#include "ops/nn/attention.hpp"

namespace plait {

/// The keys, or the values, of one layer. A sample's memory has each part as [heads, capacity, size].
struct CachePart {
  int64_t floats_before = 0;  ///< for each token, in the parts that lie in front of it
  int64_t heads = 0, size = 0;

  int64_t start(int64_t head, int64_t capacity) const { return (floats_before + head * size) * capacity; }
};

/// Appends the new keys and values to each sample's cache, and attends to all of it. What grows with the
/// cache is no input, so that its shape stays out of the plan's signature.
struct KeptAttention final : Op {
  enum Input : size_t {
    queries,     ///< [batch, heads, steps, size]
    new_keys,    ///< [batch, shared heads, new tokens, size]
    new_values,  ///< [batch, shared heads, new tokens, width]
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  bool has_reference_kernel() const override { return false; }

  DotProductAttention attention;
  CachePart keys, values;
  /// Where those inputs of the attention stand in KeptSample::tensors, if it has them.
  std::optional<size_t> mask, starts, ends;
};

}  // namespace plait
