// Running sums, products and log-sum-exps along an axis.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x, axis.
struct Cumulative final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  bool multiplies = false, exclusive = false, reverse = false;
};

struct LogCumSumExp final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t axis = 0;
};

}  // namespace plait
