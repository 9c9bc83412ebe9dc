// Moving elements between an image and the windows that slide over it.
#pragma once

#include "graph/op.hpp"
#include "ops/support/window.hpp"

namespace plait {

/// Inputs: x, indices, optional output shape.
struct MaxUnpool final : Op {
  explicit MaxUnpool(Attributes& attributes);
  PLAIT_OP_RULES;
  InputUse input_use(size_t index) const override;

  Window window;
  /// ONNX counts the indices through the shape that the window implies, even if a larger one is given. Those
  /// that a MaxPool has just made count through its input, whose shape is the given one.
  bool indexes_given_shape = false;
};

/// The left part of DeformConv, which a matrix product completes; no file names it. Inputs: x [N, C, ...],
/// the weights for their shape, offsets, optional mask. The result is [N, groups, C / groups * taps,
/// positions].
struct DeformedColumns final : Op {
  explicit DeformedColumns(Attributes& attributes);
  PLAIT_OP_RULES;
  InputUse input_use(size_t index) const override;

  Window window;
  int64_t groups, offset_groups;
};

}  // namespace plait
