// What the kernels of a DotProductAttention are told about its tensors, and the steps on scores that they
// share.
#pragma once

#include <optional>

#include "kernels/loops.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

struct AttentionTensors {
  const float *queries, *keys, *values, *mask;  ///< the mask may be null
  float* out;
  const int64_t *starts, *ends;  ///< null without a window; `ends` may be null with one too
};

/// The keys from `first` up to but not including `last`.
struct KeyRange {
  int64_t size() const { return last - first; }

  int64_t first, last;
};

struct AttentionLayout {
  /// The tensors, in the order of their strides in `heads`.
  enum Operand : size_t { of_queries, of_keys, of_values, of_mask, of_out, of_starts, of_ends, operands };
  using Heads = LoopNest<operands>;
  using Offsets = Heads::Offsets;

  /// A query sees the keys this far from its own position.
  struct Window {
    /// Beyond any key from any position that is told apart, and safe to add to one.
    static constexpr int64_t unbounded = int64_t{1} << 61;
    int64_t before = unbounded, after = unbounded;
  };

  /// Moves the innermost loop of `groups` to `members`, if its heads read the same keys and values.
  void find_members();
  int64_t heads() const { return groups.count() * members.count; }
  /// Of one head of a group.
  Offsets member(Offsets group, int64_t index) const;
  /// As if every query saw every key.
  double flops() const;

  /// The keys that any of these queries sees. Both borders rise with the queries.
  KeyRange visible(const AttentionTensors& tensors, const Offsets& group, int64_t first, int64_t count) const;

  /// Makes zeros of the scores that the mask replaces, so that adding it leaves the mask, whatever they were.
  void clear_replaced(Extent extent, Rows scores, ConstRows mask) const;

  /// Turns one query's products with the keys of `scored` into their weights, which are 0 outside `seen`.
  /// `scores` and `mask` start at key 0. `share` is as in SoftmaxRows.
  void weigh(const SimdTarget& simd, KeyRange scored, KeyRange seen, float* scores, const float* mask,
             float* share) const;

  Heads groups;         ///< each has keys and values of its own
  Heads::Loop members;  ///< the heads of one group
  int64_t queries = 0;
  StridedMatrix keys, values;  ///< without their data; keys are [depth, positions]
  int64_t query_stride = 0, mask_stride = 0, out_stride = 0;
  float scale = 1, cap = 0;
  bool nan_to_zero = false;
  std::optional<float> fill;  ///< a mask of this or less replaces the score
  std::optional<Window> window;
};

}  // namespace plait::kernels
