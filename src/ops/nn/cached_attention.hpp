// Attention over a key-value cache, in which what a query sees is a rule and not a tensor. The reader makes
// it; no file names it.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Appends each sample's new keys and values to its own part of the cache, and attends to that. Several heads
/// of queries may share one of keys and values.
struct CachedAttention final : Op {
  enum Input : size_t {
    queries,  ///< [batch, steps, heads, size]
    keys,     ///< [batch, steps, shared heads, size]
    values,   ///< as the keys
    lasts,    ///< [batch]: the position of each sample's last key. One that has fewer than `steps` is padded
              ///< behind
    length,   ///< a number: the most keys that any sample may have
    past_keys,    ///< [batch, shared heads, any length, size]; it and all that follow are optional
    past_values,  ///< as the past keys
    bias,         ///< [batch or 1, heads or 1, steps, length]
    sinks,        ///< [heads]: the score of one more key, whose value is zero
  };
  /// The result is shaped as the queries. The cache is as long as `length` or as the past, with zeros behind
  /// each sample's keys.
  enum Output : size_t { result, present_keys, present_values };

  /// The keys that one sample has.
  struct Extent {
    int64_t past, all;
  };
  struct Range {
    int64_t first, last;
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  InputUse input_use(size_t index) const override {
    return index == length ? InputUse::decides_shape : InputUse::elements;
  }

  /// Throws Invalid unless a sample whose last key is there fits a past of that length, and `most` keys.
  Extent extent(int64_t last, int64_t steps, int64_t past_length, int64_t most) const;
  bool evicts_from(int64_t capacity) const { return evicts && capacity >= window; }
  /// The position of the first key in a cache of that capacity, once a sample has had so many.
  int64_t first_held(int64_t keys, int64_t capacity) const;
  /// The keys that the present holds, from its first row on.
  Range held(Extent extent, int64_t steps, int64_t past_length) const;
  /// The keys that the query of this step sees, from `first` up to but not including `last`.
  Range visible(Extent extent, int64_t step) const {
    const int64_t last = is_causal ? std::min(extent.past + step + 1, extent.all) : extent.all;
    return {window > 0 ? std::max<int64_t>(last - window, 0) : 0, last};
  }
  float scale_for(int64_t size) const;

  float scale = 0;  ///< 0 stands for 1 / sqrt(size)
  float cap = 0;    ///< if it is positive, a score becomes cap * tanh(score / cap) before its bias
  bool is_causal = true;
  int64_t window = 0;  ///< if it is positive, a query sees only so many keys, its own included
  /// A past that has room for the window does not grow. Once it is full, all that the window has left behind
  /// goes at once.
  bool evicts = false;
};

}  // namespace plait
