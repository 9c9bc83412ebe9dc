// Transcendental functions on vectors, good to a few units in the last place. Highway's own Exp gives 0 for
// large arguments and for NaN. The polynomials are minimax fits, by iteratively reweighted least squares.
#pragma once

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

/// Coefficients run from the highest power down.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

inline constexpr float log2_e = 1.44269504F;

/// Adding this rounds a small number to an integer, and leaves that plus the exponent's bias in the low bits.
inline constexpr float exponent_shifter = 0x1.8p23F + 127;

/// 2 to the power of `shifted - exponent_shifter`, from -127 (which gives 0) to 127.
HWY_INLINE Vec power_of_two(Vec shifted) {
  return hn::BitCast(tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

/// x - n ln 2, with ln 2 split so that n times its head is exact.
HWY_INLINE Vec reduce_by_ln2(Vec x, Vec n) {
  return hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
}

/// exp(sign * x), within ln(2) / 2 of 0.
template <int sign>
HWY_INLINE Vec exp_near_zero(Vec x) {
  return polynomial(x, sign * 0.00829030819F, 0.0418979656F, sign * 0.166676365F, 0.499991493F,
                    sign * 0.999999707F, 1.0F);
}

/// A result that is computed 2^24 times too large, and scaled back at the end, can become a denormal number.
inline constexpr float denormal_headroom = 24;

/// exp(x) * 2^headroom, for a whole `headroom` from 0 to 24. Results too small to be normal give 0, and x
/// must leave the result finite.
HWY_INLINE Vec exp_scaled(Vec x, float headroom) {
  const Vec bounded = at_least(splat(-88.0F - 0.693359375F * headroom), x);
  const Vec shifter = splat(exponent_shifter + headroom);
  const Vec shifted = hn::MulAdd(bounded, splat(log2_e), shifter);
  return hn::Mul(exp_near_zero<1>(reduce_by_ln2(bounded, hn::Sub(shifted, shifter))), power_of_two(shifted));
}

HWY_INLINE Vec exp(Vec x) {
  const Vec bounded = at_most(splat(89.0F), at_least(splat(-104.7F), x));
  const Vec shifted = hn::MulAdd(bounded, splat(log2_e), splat(exponent_shifter));
  const Vec mantissa = exp_near_zero<1>(reduce_by_ln2(bounded, hn::Sub(shifted, splat(exponent_shifter))));
  // The power of two is applied in two steps, since 2^128 and 2^-149 are no normal numbers. At the lower
  // bound the first factor is 0, which spares the processor a slow underflow for each masked element.
  const auto is_small = hn::Lt(bounded, zero());
  const Vec first =
      power_of_two(hn::Add(shifted, hn::IfThenElse(is_small, splat(denormal_headroom), splat(-1))));
  return hn::Mul(hn::Mul(mantissa, first), hn::IfThenElse(is_small, splat(0x1p-24F), splat(2)));
}

/// 2^x = mantissa * 2^n, where `shifted` is n + exponent_shifter.
HWY_INLINE Vec exp2_mantissa(Vec x, Vec& shifted) {
  shifted = hn::Add(x, splat(exponent_shifter));
  const Vec fraction = hn::Sub(x, hn::Sub(shifted, splat(exponent_shifter)));
  return polynomial(fraction, 0.00132647271F, 0.00967151293F, 0.0555073375F, 0.240222421F, 0.693146978F,
                    1.0F);
}

/// numerator * sigmoid(x).
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x) {
  // From -88.4 down, the power of two is infinity and the quotient 0.
  const Vec bounded = at_most(splat(88), at_least(splat(-88.7F), x));
  const Vec shifted = hn::NegMulAdd(bounded, splat(log2_e), splat(exponent_shifter));
  const Vec minus_n = hn::Sub(splat(exponent_shifter), shifted);
  const Vec rest = reduce_by_ln2(bounded, minus_n);
  return hn::Div(numerator, hn::MulAdd(exp_near_zero<-1>(rest), power_of_two(shifted), splat(1)));
}

/// Unlike times_sigmoid, it reaches the denormal numbers, whose logarithm a model may take.
HWY_INLINE Vec sigmoid(Vec x) {
  // The numerator and the denominator are both 2^24 times too small. From -105 down, the latter is infinity.
  const Vec bounded = at_most(splat(64), at_least(splat(-105.3F), x));
  const Vec shifter = splat(exponent_shifter - denormal_headroom), scaled_one = splat(0x1p-24F);
  const Vec shifted = hn::NegMulAdd(bounded, splat(log2_e), shifter);
  const Vec rest = reduce_by_ln2(bounded, hn::Sub(shifter, shifted));
  return hn::Div(scaled_one, hn::MulAdd(exp_near_zero<-1>(rest), power_of_two(shifted), scaled_one));
}

HWY_INLINE Vec tanh(Vec x) {
  // With e = exp(-2|x|) - 1, it is -e / (2 + e). The 1 is taken from the power of two, so nothing cancels
  // near 0.
  const Vec twice = at_least(splat(-20), hn::Mul(hn::Abs(x), splat(-2)));
  const Vec shifted = hn::MulAdd(twice, splat(log2_e), splat(exponent_shifter));
  // One piece of ln 2 is enough: where its error has grown, e is nearly -1.
  const Vec rest = hn::NegMulAdd(hn::Sub(shifted, splat(exponent_shifter)), splat(0.693147181F), twice);
  const Vec series =
      polynomial(rest, 0.00138825159F, 0.00836653852F, 0.0416672005F, 0.166665435F, 0.499999982F, 1.0F);
  const Vec scale = power_of_two(shifted);
  const Vec e = hn::MulAdd(hn::Mul(scale, rest), series, hn::Sub(scale, splat(1)));
  return hn::CopySign(hn::Div(e, hn::Add(e, splat(2))), x);
}

/// Past this, a standard normal variable's tail is below 1e-9.
inline constexpr float normal_tail_end = 6;

/// The chance that a standard normal variable exceeds t, for t from 0 to `normal_tail_end`, from a fit of its
/// log2.
HWY_INLINE Vec normal_tail(Vec t) {
  const Vec log2 = polynomial(t, 2.9033071e-05F, -0.000724286231F, 0.00790710211F, -0.0531133438F,
                              -0.459005792F, -1.1511263F, -1.0F);
  Vec shifted;
  const Vec mantissa = exp2_mantissa(log2, shifted);
  return hn::Mul(mantissa, power_of_two(shifted));
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec t = hn::IfThenElseZero(hn::Lt(size, splat(normal_tail_end)), size);
  return hn::NegMulAdd(t, normal_tail(t), at_least(zero(), x));
}

HWY_INLINE Vec gelu_tanh(Vec x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), and the constant is 2 * sqrt(2 / pi).
  constexpr float twice = 1.59576912F;
  return times_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), twice * 0.044715F, twice)));
}

HWY_INLINE Vec erf(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec tail = normal_tail(at_most(splat(normal_tail_end), hn::Mul(size, splat(1.41421356F))));
  const Vec far = hn::NegMulAdd(splat(2), tail, splat(1));
  constexpr float slope = 1.12837917F;  // 2 / sqrt(pi)
  const Vec near = hn::Mul(
      x, polynomial(hn::Mul(x, x), -slope / 1320, slope / 216, -slope / 42, slope / 10, -slope / 3, slope));
  return hn::IfThenElse(hn::Lt(size, splat(0.5F)), near, hn::CopySign(far, x));
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
