// Conversion between element types.
#pragma once

#include "graph/op.hpp"

namespace plait {

struct Cast final : Op {
  explicit Cast(DataType type) : to(type) {}
  PLAIT_OP_RULES;

  DataType to;
};

}  // namespace plait
