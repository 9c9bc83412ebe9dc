// Operators that pick elements by a tensor of indices.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: data, indices.
struct Gather final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }

  int64_t axis = 0;
};

/// Inputs: data, indices.
struct GatherElements final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }

  int64_t axis = 0;
};

/// ONNX's GatherND. Inputs: data, indices.
struct GatherSlices final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }

  size_t batch_axes = 0;
};

}  // namespace plait
