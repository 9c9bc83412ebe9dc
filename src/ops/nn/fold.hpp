// Moving elements between an image and the windows that slide over it.
#pragma once

#include "graph/op.hpp"
#include "ops/support/window.hpp"

namespace plait {

/// Inputs: x, indices into the whole output, optional output shape.
struct MaxUnpool final : Op {
  explicit MaxUnpool(Attributes& attributes);
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  Window window;
};

/// The left part of DeformConv, which a matrix product completes; no file names it. Inputs: x [N, C, ...],
/// the weights for their shape, offsets, optional mask. The result is [N, groups, C / groups * taps,
/// positions].
struct DeformedColumns final : Op {
  explicit DeformedColumns(Attributes& attributes);
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  InputUse input_use(size_t index) const override;

  Window window;
  int64_t groups, offset_groups;
};

/// Inputs: columns [N, C * taps, positions], the image's shape, the window's shape.
struct ColumnsToImage final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  Window window;
};

}  // namespace plait
