// Functions of one tensor, element by element.
#pragma once

#include "graph/op.hpp"

namespace plait {

struct Unary final : Op {
  enum class Kind {
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    bitwise_not,
    ceil,
    celu,
    cos,
    cosh,
    elu,
    erf,
    exp,
    expm1,
    floor,
    gelu,
    gelu_tanh,
    hard_sigmoid,
    hard_swish,
    is_inf,
    is_nan,
    leaky_relu,
    log,
    log1p,
    logical_not,
    mish,
    neg,
    reciprocal,
    relu,
    round,
    selu,
    shrink,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    softplus,
    softsign,
    sqrt,
    tan,
    tanh,
    thresholded_relu,
  };

  explicit Unary(Kind function, float first = 0, float second = 0)
      : kind(function), alpha(first), beta(second) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override;
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }

  Kind kind;
  /// The function's attributes, in the order of ONNX's formula. `silu` is x * sigmoid(alpha * x).
  /// `selu` has alpha and gamma, `shrink` lambd and bias, `is_inf` detect_negative and detect_positive.
  float alpha, beta;
};

/// Inputs: x, optional min, optional max.
struct Clip final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.first_input_along(question.axis);
  }
};

}  // namespace plait
