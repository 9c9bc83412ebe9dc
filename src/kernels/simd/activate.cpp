// Activations and other functions of one value, over rows.
#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

template <class Function>
HWY_INLINE void map(Extent extent, ConstRows in, Rows out, const Function& function) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.stride;
    float* to = out.data + row * out.stride;
    for_vector_groups(extent.columns, [&](int64_t i, auto access, auto group) PLAIT_LAMBDA {
      constexpr int vectors = decltype(group)::value;
      Vec results[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) results[v] = function(access.load(from + i + v * lanes));
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) access.store(results[v], to + i + v * lanes);
    });
  }
}

HWY_INLINE Vec hard_sigmoid(Vec x, Vec slope, Vec offset) {
  return at_most(splat(1), at_least(zero(), hn::MulAdd(x, slope, offset)));
}

}  // namespace

void activate(const Activation& activation, Extent extent, ConstRows in, Rows out) {
  if (in.stride == extent.columns && out.stride == extent.columns) extent = {1, extent.rows * extent.columns};
  const Vec alpha = splat(activation.alpha);
  const Vec beta = splat(activation.beta);
  const Vec scale = splat(activation.scale);
  const Vec shift = splat(activation.shift);
  const auto apply = [&](const auto& function) PLAIT_LAMBDA {
    map(extent, in, out, [&](Vec x) PLAIT_LAMBDA { return hn::MulAdd(function(x), scale, shift); });
  };
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::none:
      return map(extent, in, out, [](Vec x) PLAIT_LAMBDA { return x; });
    case Kind::clamp:
      return map(extent, in, out, [&](Vec x) PLAIT_LAMBDA { return at_most(beta, at_least(alpha, x)); });
    case Kind::leaky_relu:
      return apply([&](Vec x)
                       PLAIT_LAMBDA { return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, alpha), x); });
    case Kind::sigmoid:
      return apply([](Vec x) PLAIT_LAMBDA { return sigmoid(x); });
    case Kind::silu:
      if (activation.alpha == 1) return apply([](Vec x) PLAIT_LAMBDA { return times_sigmoid(x, x); });
      return apply([&](Vec x) PLAIT_LAMBDA { return times_sigmoid(x, hn::Mul(x, alpha)); });
    case Kind::hard_sigmoid:
      return apply([&](Vec x) PLAIT_LAMBDA { return hard_sigmoid(x, alpha, beta); });
    case Kind::hard_swish:
      return apply([](Vec x)
                       PLAIT_LAMBDA { return hn::Mul(x, hard_sigmoid(x, splat(1.0F / 6), splat(0.5F))); });
    case Kind::gelu:
      return apply([](Vec x) PLAIT_LAMBDA { return gelu(x); });
    case Kind::gelu_tanh:
      return apply([](Vec x) PLAIT_LAMBDA { return gelu_tanh(x); });
    case Kind::tanh:
      return apply([](Vec x) PLAIT_LAMBDA { return tanh(x); });
    case Kind::erf:
      return apply([](Vec x) PLAIT_LAMBDA { return erf(x); });
    case Kind::exp:
      return apply([](Vec x) PLAIT_LAMBDA { return exp(x); });
    case Kind::sqrt:
      return apply([](Vec x) PLAIT_LAMBDA { return hn::Sqrt(x); });
    case Kind::reciprocal:
      return apply([](Vec x) PLAIT_LAMBDA { return hn::Div(splat(1), x); });
    case Kind::abs:
      return apply([](Vec x) PLAIT_LAMBDA { return hn::Abs(x); });
    case Kind::neg:
      return apply([](Vec x) PLAIT_LAMBDA { return hn::Neg(x); });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
