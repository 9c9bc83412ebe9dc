// The functions of one float32 that no kernel applies as an Activation, and that take a step of their own.
#pragma once

namespace plait::kernels {

struct RealFunction {
  enum class Kind {
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    cos,
    cosh,
    /// x > 0 ? gain * x : alpha * expm1(beta * x), which Elu, Celu and Selu all are
    elu,
    expm1,
    floor,
    log,
    log1p,
    mish,
    round,
    sin,
    sinh,
    softplus,
    softsign,
    tan,
  };

  Kind kind = Kind::log;
  float alpha = 1, beta = 1, gain = 1;
};

}  // namespace plait::kernels
