// Operators that divide each element by a norm of its neighbours along one axis.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// A line of zeros stays as it is.
struct LpNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t axis = -1, p = 2;
};

struct LocalResponseNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t size = 1;
  float alpha = 1e-4F, beta = 0.75F, bias = 1;
};

}  // namespace plait
