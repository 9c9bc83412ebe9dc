// Padding, which also crops where an amount is negative.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x, pads (every beginning, then every end), optional constant value, optional axes. Cropping comes
/// first, so the modes that repeat elements see only what it leaves.
struct Pad final : Op {
  enum class Mode { constant, reflect, edge, wrap };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  InputUse input_use(size_t index) const override;

  Mode mode = Mode::constant;
};

}  // namespace plait
