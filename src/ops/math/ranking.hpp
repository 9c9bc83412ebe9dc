// Operators that find the largest or smallest elements along an axis.
#pragma once

#include "graph/op.hpp"

namespace plait {

struct ArgExtreme final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  int64_t axis = 0;
  bool largest = true, last = false, keep_dims = true;
};

struct Hardmax final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  int64_t axis = -1;
};

/// Inputs: x, k. Outputs: the values, always sorted, and their indices.
struct TopK final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  int64_t axis = -1;
  bool largest = true;
};

}  // namespace plait
