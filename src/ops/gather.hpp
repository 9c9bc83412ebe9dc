// Operators that pick elements by a tensor of indices.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: data, indices.
struct Gather final : Op {
  PLAIT_OP_RULES;

  int64_t axis = 0;
};

}  // namespace plait
