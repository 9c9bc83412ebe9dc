// Operators that pick or rearrange elements by strides alone, and Concat.
#pragma once

#include "graph/op.hpp"

namespace plait {

struct Transpose final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return AxisUse::aligned(permutation(question.output.rank())[question.axis]);
  }

  /// For each axis of the output, the axis of the input.
  Axes permutation(size_t rank) const;

  Axes perm;  ///< empty reverses the axes
};

/// Inputs: x, starts, ends, optional axes, optional steps.
struct Slice final : Op {
  /// Along each axis of x, the first index taken and the step; the output's shape gives the count.
  struct Selection {
    Shape starts, steps;
  };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  InputUse input_use(size_t index) const override;

  /// For inputs whose shapes and indices are all known, and that the shape rule has accepted.
  static Selection select(std::span<const Fact* const> inputs);
};

/// Inputs: x, optional sizes of the parts. The outputs follow each other along the axis.
struct Split final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  InputUse input_use(size_t index) const override;

  int64_t axis = 0;
  int64_t declared_outputs = 0;  ///< the attribute `num_outputs`, or 0
};

/// Inputs: x, shape.
struct Expand final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  InputUse input_use(size_t index) const override;
};

/// As in PyTorch and onnxruntime, a part that adds nothing may have any shape: one that has size 0 along the
/// axis, and an empty one of a lower rank.
struct Concat final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  AxisUse axis_use(const AxisQuestion& question) const override;

  int64_t axis = 0;
};

}  // namespace plait
