// Operators that give the same elements, in the same order, a new shape.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x and, for reshape, squeeze (optionally) and unsqueeze, the shape or the axes.
struct Reshape final : Op {
  enum class Kind { identity, reshape, flatten, squeeze, unsqueeze };

  explicit Reshape(Kind form) : kind(form) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  InputUse input_use(size_t index) const override;

  Kind kind;
  bool allow_zero = false;  ///< of reshape
  int64_t axis = 1;         ///< of flatten
};

}  // namespace plait
