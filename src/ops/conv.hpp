// Convolution over any number of spatial axes.
#pragma once

#include "graph/op.hpp"
#include "ops/window.hpp"

namespace plait {

/// Inputs: x [N, C, ...], weights [M, C / groups, ...], optional bias [M].
struct Conv final : Op {
  PLAIT_OP_RULES;

  Window window;
  int64_t groups = 1;
};

}  // namespace plait
