// Operators that repeat or regroup elements in a fixed pattern.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x, the number of repeats for each axis.
struct Tile final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  InputUse input_use(size_t index) const override;
};

/// DepthToSpace and its inverse.
struct PixelShuffle final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }

  bool to_space = true;
  bool channels_first = false;  ///< mode CRD
  int64_t block = 1;
};

}  // namespace plait
