// Matrix products.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// As numpy.matmul.
struct MatMul final : Op {
  PLAIT_OP_RULES;
};

/// alpha * A * B + beta * C, where C is optional.
struct Gemm final : Op {
  PLAIT_OP_RULES;

  float alpha = 1, beta = 1;
  bool transpose_a = false, transpose_b = false;
};

}  // namespace plait
