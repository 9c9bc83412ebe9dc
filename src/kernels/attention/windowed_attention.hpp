// Attention in which a rule says which keys a query sees, as in a causal model. A block of queries is
// multiplied only by the keys and values that one of them sees.
#pragma once

#include "kernels/attention/layout.hpp"
#include "kernels/machine.hpp"

namespace plait::kernels {

class WindowedAttention {
 public:
  WindowedAttention(const Machine& machine, const AttentionLayout& layout);
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, const AttentionTensors& tensors) const;

 private:
  /// A task's scratch memory.
  struct Packed {
    KeyRange range;  ///< of the keys and values that are packed; it starts at a panel's border
    float *keys, *values;
    Rows scores;  ///< by key, from key 0
  };

  Packed pack(const AttentionTensors& tensors, const AttentionLayout::Offsets& group, KeyRange range,
              float* scratch) const;
  void score(const Packed& packed, ConstRows queries, int64_t rows, KeyRange range) const;
  void mix(const Packed& packed, int64_t rows, KeyRange range, Rows out) const;
  void attend(const AttentionTensors& tensors, const AttentionLayout::Offsets& head, const Packed& packed,
              int64_t first, int64_t rows) const;

  const SimdTarget* simd_;
  AttentionLayout layout_;
  int64_t key_floats_, value_floats_, score_stride_;
  int64_t task_rows_ = 0, task_members_ = 0;  // a task takes so many queries of so many heads of one group
};

}  // namespace plait::kernels
