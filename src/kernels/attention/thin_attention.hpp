// Attention for a query or two, as when a decoder adds a token. Each key and value is fetched once, so they
// are read where they lie, without packing.
#pragma once

#include "kernels/attention/layout.hpp"
#include "kernels/machine.hpp"

namespace plait::kernels {

class ThinAttention {
 public:
  static bool takes(const AttentionLayout& layout);

  ThinAttention(const Machine& machine, const AttentionLayout& layout);
  size_t scratch_bytes() const {
    return task_members_ * layout_.queries * layout_.keys.columns * sizeof(float);
  }
  void run(const Parallel& parallel, const AttentionTensors& tensors) const;

 private:
  /// Some heads of one group. `scores` has a row for each query of each.
  struct Heads {
    AttentionLayout::Offsets first;
    int64_t count;
    Rows scores;
  };

  void score(const AttentionTensors& tensors, const Heads& heads, KeyRange range) const;
  Heads heads_of(int64_t task, std::byte* scratch) const;
  /// Those of the `part` of `parts` of the visible keys.
  void score_part(const AttentionTensors& tensors, const Heads& heads, int64_t part, int64_t parts) const;
  void weigh(const AttentionTensors& tensors, const Heads& heads) const;
  /// Computes `count` of the outputs' columns, from `column` on.
  void mix(const AttentionTensors& tensors, const Heads& heads, KeyRange range, bool adds, int64_t column,
           int64_t count) const;
  void mix_all(const AttentionTensors& tensors, const Heads& heads, int64_t column, int64_t count) const;
  void run_in_phases(const Parallel& parallel, const AttentionTensors& tensors, int64_t tasks) const;

  const SimdTarget* simd_;
  AttentionLayout layout_;
  int64_t task_members_;
};

}  // namespace plait::kernels
