// Matrix products.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// As numpy.matmul.
struct MatMul final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override;
};

/// The shape of numpy.matmul's result. Throws Invalid if the operands do not fit each other.
Dims matmul_shape(const Dims& a, const Dims& b);

/// alpha * A * B + beta * C, where C is optional.
struct Gemm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  float alpha = 1, beta = 1;
  bool transpose_a = false, transpose_b = false;
};

}  // namespace plait
