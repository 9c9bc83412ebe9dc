// Logarithms, powers, and the circular and hyperbolic functions, good to a few units in the last place. The
// polynomials are Taylor series.
#include <cmath>
#include <numbers>

#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr float endless = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float half_turn = std::numbers::pi_v<float>;
constexpr hn::RebindToSigned<Tag> exponent_tag;

/// Halves go to the even neighbour.
HWY_INLINE Vec nearest_whole(Vec x) {
  const Vec size = hn::Abs(x), shifter = splat(0x1p23F);
  return hn::IfThenElse(hn::Lt(size, shifter), hn::CopySign(hn::Sub(hn::Add(size, shifter), shifter), x), x);
}

/// |x| = mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
HWY_INLINE Vec split_exponent(Vec x, Vec& exponent) {
  const Vec size = hn::Abs(x);
  const auto is_denormal = hn::Lt(size, splat(std::numeric_limits<float>::min()));
  const auto bits =
      hn::BitCast(exponent_tag, hn::Mul(size, hn::IfThenElse(is_denormal, splat(0x1p24F), splat(1))));
  const auto whole = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(exponent_tag, splat(0.70710678F))));
  exponent = hn::Sub(hn::ConvertTo(tag, whole), hn::IfThenElseZero(is_denormal, splat(24)));
  return hn::BitCast(tag, hn::Sub(bits, hn::ShiftLeft<23>(whole)));
}

HWY_INLINE Vec log(Vec x) {
  // With s = f / (2 + f), log(1 + f) is 2 atanh(s), and its first term 2s is f - sf.
  Vec exponent;
  const Vec f = hn::Sub(split_exponent(x, exponent), splat(1));
  const Vec s = hn::Div(f, hn::Add(f, splat(2))), z = hn::Mul(s, s);
  const Vec rest = hn::NegMulAdd(z, polynomial(z, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3), f);
  const Vec small = hn::NegMulAdd(s, rest, hn::Mul(exponent, splat(-2.12194440e-4F)));
  const Vec result = hn::MulAdd(exponent, splat(0.693359375F), hn::Add(f, small));
  const Vec outside = hn::IfThenElse(hn::Eq(x, zero()), splat(-endless), splat(not_a_number));
  return hn::IfThenElse(hn::Gt(x, zero()), hn::IfThenElse(hn::Eq(x, splat(endless)), x, result), outside);
}

HWY_INLINE Vec log1p(Vec x) {
  const Vec sum = hn::Add(x, splat(1));
  const Vec lost = hn::Div(hn::Sub(x, hn::Sub(sum, splat(1))), sum);
  // It is NaN only where the logarithm is not finite.
  return hn::IfThenElse(hn::Eq(sum, splat(1)), x,
                        hn::Add(log(sum), hn::IfThenElseZero(hn::Eq(lost, lost), lost)));
}

HWY_INLINE Vec expm1(Vec x) {
  const Vec near = hn::Mul(x, polynomial(x, 1.0F / 362880, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120,
                                         1.0F / 24, 1.0F / 6, 0.5F, 1.0F));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.69F)), near, hn::Sub(exp(x), splat(1)));
}

/// Up to here, three floats hold enough of pi, given a fused multiply-add. The scalar target has none.
constexpr float largest_angle = lanes > 1 ? 1e6F : -1;

/// sin(size - turns * pi), negated if `whole` is odd.
HWY_INLINE Vec sine_after(Vec size, Vec turns, Vec whole) {
  Vec rest = hn::NegMulAdd(turns, splat(half_turn), size);
  rest = hn::NegMulAdd(turns, splat(-8.74227766e-8F), rest);
  rest = hn::NegMulAdd(turns, splat(-3.43024902e-15F), rest);
  const Vec z = hn::Mul(rest, rest);
  const Vec series = polynomial(z, 1.0F / 6227020800.0F, -1.0F / 39916800, 1.0F / 362880, -1.0F / 5040,
                                1.0F / 120, -1.0F / 6);
  const auto parity = hn::ShiftLeft<31>(hn::BitCast(exponent_tag, hn::Add(whole, splat(0x1.8p23F))));
  return hn::Xor(hn::MulAdd(hn::Mul(rest, z), series, rest), hn::BitCast(tag, parity));
}

HWY_INLINE Vec with_sign_of(Vec x, Vec odd_function) {
  return hn::Xor(odd_function, hn::And(x, splat(-0.0F)));
}

HWY_INLINE Vec sine(Vec x) {
  const Vec size = hn::Abs(x), shifter = splat(0x1p23F);
  const Vec turns = hn::Sub(hn::MulAdd(size, splat(1 / half_turn), shifter), shifter);
  return with_sign_of(x, sine_after(size, turns, turns));
}

HWY_INLINE Vec cosine(Vec x) {
  const Vec size = hn::Abs(x), shifter = splat(0x1.8p23F);
  const Vec whole = hn::Sub(hn::Add(hn::MulAdd(size, splat(1 / half_turn), splat(0.5F)), shifter), shifter);
  return sine_after(size, hn::Sub(whole, splat(0.5F)), whole);
}

/// Replaces the lanes that are not `usual` by the C library's results.
template <class Exact>
HWY_INLINE Vec unless_rare(hn::Mask<Tag> usual, Vec result, Vec x, Vec y, const Exact& exact) {
  if (hn::AllTrue(tag, usual)) [[likely]]
    return result;
  float first[lanes], second[lanes];
  store(x, first);
  store(y, second);
  for (int64_t i = 0; i < lanes; ++i)
    first[i] = static_cast<float>(exact(double{first[i]}, double{second[i]}));
  return hn::IfThenElse(usual, result, load(first));
}

template <class Exact>
HWY_INLINE Vec of_angle(Vec x, Vec result, const Exact& exact) {
  return unless_rare(hn::Le(hn::Abs(x), splat(largest_angle)), result, x, x,
                     [&](double angle, double) { return exact(angle); });
}

/// The angle of the point (run, rise), where neither is negative. A turn by 0, 45 or 90 degrees leaves
/// little.
HWY_INLINE Vec angle_of(Vec rise, Vec run) {
  const auto is_steep = hn::Gt(rise, hn::Mul(run, splat(2.41421356F)));
  const auto is_flat = hn::Le(rise, hn::Mul(run, splat(0.41421356F)));
  const auto choose = [&](Vec flat, Vec middle, Vec steep) PLAIT_LAMBDA {
    return hn::IfThenElse(is_flat, flat, hn::IfThenElse(is_steep, steep, middle));
  };
  const Vec t =
      hn::Div(choose(rise, hn::Sub(rise, run), hn::Neg(run)), choose(run, hn::Add(rise, run), rise));
  const Vec z = hn::Mul(t, t);
  const Vec series =
      polynomial(z, 1.0F / 17, -1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9, -1.0F / 7, 1.0F / 5, -1.0F / 3);
  return hn::Add(hn::MulAdd(hn::Mul(t, z), series, t),
                 choose(zero(), splat(half_turn / 4), splat(half_turn / 2)));
}

/// sqrt(1 - x^2)
HWY_INLINE Vec other_side(Vec x) { return hn::Sqrt(hn::Mul(hn::Sub(splat(1), x), hn::Add(splat(1), x))); }

/// (exp(|x|) + sign * exp(-|x|)) / 2. Squaring a root keeps it finite as long as the result is.
HWY_INLINE Vec hyperbolic(Vec x, float sign) {
  const Vec root = exp(hn::Mul(hn::Abs(x), splat(0.5F)));
  const Vec rising = hn::Mul(hn::Mul(root, splat(0.5F)), root);
  return hn::Add(rising, hn::Div(splat(sign / 4), rising));
}

/// log(1 + excess), where that is log(2 size) for a size whose square might overflow.
HWY_INLINE Vec area(Vec size, Vec excess) {
  const auto is_huge = hn::Gt(size, splat(1e9F));
  return hn::Add(log1p(hn::IfThenElse(is_huge, size, excess)),
                 hn::IfThenElseZero(is_huge, splat(std::numbers::ln2_v<float>)));
}

/// The last elements go through the same instructions as the others, padded, which halves the code.
template <class Function>
HWY_INLINE void map_padded(int64_t count, const float* x, const float* y, float* out,
                           const Function& function) {
  float padded[3][lanes] = {};
  const int64_t whole = count - count % lanes;
  std::copy(x + whole, x + count, padded[0]);
  std::copy(y + whole, y + count, padded[1]);
  float* to = out;
  for (int64_t length = whole, pass = whole < count ? 2 : 1; pass > 0; --pass) {
    for (int64_t i = 0; i < length; i += lanes) store(function(load(x + i), load(y + i)), to + i);
    x = padded[0], y = padded[1], to = padded[2], length = lanes;
  }
  std::copy_n(padded[2], count - whole, out + whole);
}

#if HWY_TARGET != HWY_SCALAR
constexpr hn::Repartition<double, Tag> double_tag;
constexpr hn::Half<Tag> half_of_floats;
using Doubles = hn::Vec<decltype(double_tag)>;

template <class... Rest>
HWY_INLINE Doubles wide_polynomial(Doubles x, double highest, Rest... rest) {
  Doubles sum = hn::Set(double_tag, highest);
  ((sum = hn::MulAdd(sum, x, hn::Set(double_tag, rest))), ...);
  return sum;
}

/// (mantissa * 2^exponent)^power, in float64, so that a result which float32 holds is exact.
HWY_INLINE Doubles raise(Doubles mantissa, Doubles exponent, Doubles power) {
  const auto wide = [](double value) PLAIT_LAMBDA { return hn::Set(double_tag, value); };
  const Doubles s = hn::Div(hn::Sub(mantissa, wide(1)), hn::Add(mantissa, wide(1)));
  const Doubles atanh =
      hn::Mul(s, wide_polynomial(hn::Mul(s, s), 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0));
  const Doubles log2 = hn::Mul(power, hn::MulAdd(atanh, wide(2 * std::numbers::log2e), exponent));
  const Doubles bounded = hn::Min(hn::Max(log2, wide(-200)), wide(200)), shifter = wide(0x1.8p52 + 1023);
  const Doubles shifted = hn::Add(bounded, shifter);
  const Doubles rest = hn::Mul(hn::Sub(bounded, hn::Sub(shifted, shifter)), wide(std::numbers::ln2));
  const auto scale = hn::ShiftLeft<52>(hn::BitCast(hn::Repartition<uint64_t, Tag>(), shifted));
  return hn::Mul(hn::BitCast(double_tag, scale),
                 wide_polynomial(rest, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                 1.0 / 6, 0.5, 1.0, 1.0));
}

HWY_INLINE Vec raise(Vec base, Vec power) {
  Vec exponent;
  const Vec mantissa = split_exponent(base, exponent);
  const auto lower = [](Vec x)
                         PLAIT_LAMBDA { return hn::PromoteTo(double_tag, hn::LowerHalf(half_of_floats, x)); };
  const auto upper = [](Vec x)
                         PLAIT_LAMBDA { return hn::PromoteTo(double_tag, hn::UpperHalf(half_of_floats, x)); };
  Vec size =
      hn::Combine(tag, hn::DemoteTo(half_of_floats, raise(upper(mantissa), upper(exponent), upper(power))),
                  hn::DemoteTo(half_of_floats, raise(lower(mantissa), lower(exponent), lower(power))));
  const Vec of_zero = hn::IfThenElse(hn::Eq(power, zero()), splat(1),
                                     hn::IfThenElseZero(hn::Lt(power, zero()), splat(endless)));
  size = hn::IfThenElse(hn::Eq(base, zero()), of_zero, size);
  const Vec half = hn::Mul(power, splat(0.5F));
  const Vec by_parity = hn::IfThenElse(hn::Eq(nearest_whole(half), half), size, with_sign_of(base, size));
  const Vec result = hn::IfThenElse(hn::Eq(nearest_whole(power), power), by_parity,
                                    hn::IfThenElse(hn::Lt(base, zero()), splat(not_a_number), size));
  const auto are_finite =
      hn::And(hn::Lt(hn::Abs(base), splat(endless)), hn::Lt(hn::Abs(power), splat(endless)));
  return unless_rare(are_finite, result, base, power, [](double a, double b) { return std::pow(a, b); });
}
#else
HWY_INLINE Vec raise(Vec base, Vec power) {
  return splat(static_cast<float>(std::pow(double{hn::GetLane(base)}, double{hn::GetLane(power)})));
}
#endif

}  // namespace

void power(int64_t count, const float* bases, const float* exponents, float* out) {
  map_padded(count, bases, exponents, out,
             [](Vec base, Vec exponent) PLAIT_LAMBDA { return raise(base, exponent); });
}

void map_real(const RealFunction& function, int64_t count, const float* in, float* out) {
  const auto each = [&](const auto& of) PLAIT_LAMBDA {
    map_padded(count, in, in, out, [&](Vec x, Vec) PLAIT_LAMBDA { return of(x); });
  };
  const Vec one = splat(1), alpha = splat(function.alpha), beta = splat(function.beta),
            gain = splat(function.gain);
  using Kind = RealFunction::Kind;
  switch (function.kind) {
    case Kind::acos:
      return each([](Vec x) PLAIT_LAMBDA {
        const Vec angle = angle_of(other_side(x), hn::Abs(x));
        return hn::IfThenElse(hn::Lt(x, zero()), hn::Sub(splat(half_turn), angle), angle);
      });
    case Kind::acosh:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec above = hn::IfThenElse(hn::Lt(x, one), splat(not_a_number), hn::Sub(x, one));
        return area(x, hn::Add(above, hn::Sqrt(hn::Mul(above, hn::Add(x, one)))));
      });
    case Kind::asin:
      return each([](Vec x) PLAIT_LAMBDA { return with_sign_of(x, angle_of(hn::Abs(x), other_side(x))); });
    case Kind::asinh:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec size = hn::Abs(x), square = hn::Mul(x, x);
        return with_sign_of(
            x, area(size, hn::Add(size, hn::Div(square, hn::Add(one, hn::Sqrt(hn::Add(one, square)))))));
      });
    case Kind::atan:
      return each([&](Vec x) PLAIT_LAMBDA { return with_sign_of(x, angle_of(hn::Abs(x), one)); });
    case Kind::atanh:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec size = hn::Abs(x);
        return with_sign_of(x, hn::Mul(splat(0.5F), log1p(hn::Div(hn::Add(size, size), hn::Sub(one, size)))));
      });
    case Kind::ceil:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec whole = nearest_whole(x);
        return hn::CopySign(hn::Add(whole, hn::IfThenElseZero(hn::Lt(whole, x), one)), x);
      });
    case Kind::cos:
      return each([](Vec x)
                      PLAIT_LAMBDA { return of_angle(x, cosine(x), [](double a) { return std::cos(a); }); });
    case Kind::cosh:
      return each([](Vec x) PLAIT_LAMBDA { return hyperbolic(x, 1); });
    case Kind::elu:
      return each([&](Vec x) PLAIT_LAMBDA {
        return hn::IfThenElse(hn::Gt(x, zero()), hn::Mul(gain, x), hn::Mul(alpha, expm1(hn::Mul(beta, x))));
      });
    case Kind::expm1:
      return each([](Vec x) PLAIT_LAMBDA { return expm1(x); });
    case Kind::floor:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec whole = nearest_whole(x);
        return hn::Sub(whole, hn::IfThenElseZero(hn::Gt(whole, x), one));
      });
    case Kind::log:
      return each([](Vec x) PLAIT_LAMBDA { return log(x); });
    case Kind::log1p:
      return each([](Vec x) PLAIT_LAMBDA { return log1p(x); });
    case Kind::mish:
      // With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2).
      return each([](Vec x) PLAIT_LAMBDA {
        const Vec e = exp(at_most(splat(20), x)), n = hn::Mul(e, hn::Add(e, splat(2)));
        return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
      });
    case Kind::round:
      return each([](Vec x) PLAIT_LAMBDA { return nearest_whole(x); });
    case Kind::sin:
      return each([](Vec x)
                      PLAIT_LAMBDA { return of_angle(x, sine(x), [](double a) { return std::sin(a); }); });
    case Kind::sinh:
      return each([&](Vec x) PLAIT_LAMBDA {
        const Vec near =
            hn::Mul(x, polynomial(hn::Mul(x, x), 1.0F / 362880, 1.0F / 5040, 1.0F / 120, 1.0F / 6, 1.0F));
        return hn::IfThenElse(hn::Lt(hn::Abs(x), one), near, with_sign_of(x, hyperbolic(x, -1)));
      });
    case Kind::softplus:
      // For e up to 1, log(1 + e) is 2 atanh(e / (2 + e)).
      return each([](Vec x) PLAIT_LAMBDA {
        const Vec e = exp(hn::Neg(hn::Abs(x))), s = hn::Div(e, hn::MulAdd(e, splat(0.5F), splat(1)));
        const Vec series = polynomial(hn::Mul(hn::Mul(s, s), splat(0.25F)), 1.0F / 13, 1.0F / 11, 1.0F / 9,
                                      1.0F / 7, 1.0F / 5, 1.0F / 3, 1.0F);
        return hn::MulAdd(s, series, at_least(zero(), x));
      });
    case Kind::softsign:
      return each([&](Vec x) PLAIT_LAMBDA { return hn::Div(x, hn::Add(one, hn::Abs(x))); });
    case Kind::tan:
      return each([](Vec x) PLAIT_LAMBDA {
        return of_angle(x, hn::Div(sine(x), cosine(x)), [](double a) { return std::tan(a); });
      });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
