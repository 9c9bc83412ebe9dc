// Reductions over a set of axes.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x, optional axes.
struct Reduce final : Op {
  enum class Kind { sum, mean, max, min, prod, l1, l2, log_sum, log_sum_exp, sum_square };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  InputUse input_use(size_t index) const override;

  /// For each axis of x, whether it is reduced. `axes` is the second input, or empty.
  PerAxis<bool> reduced_axes(std::span<const int64_t> axes, size_t rank) const;

  Kind kind = Kind::sum;
  bool keep_dims = true;
  bool noop_with_empty_axes = false;
};

}  // namespace plait
