// Operators that write elements where a tensor of indices says.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: data, indices, updates. Updates apply in row-major order.
struct Scatter final : Op {
  enum class Reduction { none, add, mul, max, min };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  std::optional<int64_t> axis;  ///< only ScatterElements has one
  Reduction reduction = Reduction::none;
};

/// Inputs: indices, depth, the values for off and on. An index that is out of range turns nothing on.
struct OneHot final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  int64_t axis = -1;
};

}  // namespace plait
