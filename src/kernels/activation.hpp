// A function that a kernel applies to each value before it stores it.
#pragma once

#include <limits>

namespace plait::kernels {

struct Activation {
  enum class Kind {
    none,
    clamp,       ///< to [alpha, beta]; Relu too
    leaky_relu,  ///< slope alpha
    sigmoid,
    silu,          ///< x * sigmoid(alpha * x)
    hard_sigmoid,  ///< alpha * x + beta, clamped to [0, 1]
    hard_swish,
    gelu,
    gelu_tanh,
    tanh,
    erf,
    exp,
    sqrt,
    reciprocal,
    abs,
    neg,
  };

  static constexpr Activation relu() { return {Kind::clamp, 0, std::numeric_limits<float>::infinity()}; }

  explicit operator bool() const { return kind != Kind::none; }
  /// A clamp is applied in registers. The others take a pass of their own, over values still in the cache.
  bool needs_pass() const { return kind != Kind::none && kind != Kind::clamp; }

  Kind kind = Kind::none;
  float alpha = 0, beta = 0;
  /// For the kinds that take a pass: the function's result is multiplied by one, and the other is added.
  float scale = 1, shift = -0.0F;
};

}  // namespace plait::kernels
