#include "backends/cpu/elements/loops.hpp"

#include <cmath>

#include "backends/cpu/elements/plain_loop.hpp"
#include "kernels/rows/move.hpp"

namespace plait::cpu {
namespace {

using kernels::RealFunction;

const float* floats_of(const void* data) { return static_cast<const float*>(data); }

std::optional<RealFunction> as_real_function(const Unary& op) {
  using From = Unary::Kind;
  using To = RealFunction::Kind;
  if (op.kind == From::elu) return RealFunction{To::elu, op.alpha};
  if (op.kind == From::celu && std::isnormal(1 / op.alpha))
    return RealFunction{To::elu, op.alpha, 1 / op.alpha};
  if (op.kind == From::selu) return RealFunction{To::elu, op.alpha * op.beta, 1, op.beta};
  constexpr std::pair<From, To> kinds[] = {
      {From::acos, To::acos},         {From::acosh, To::acosh}, {From::asin, To::asin},
      {From::asinh, To::asinh},       {From::atan, To::atan},   {From::atanh, To::atanh},
      {From::ceil, To::ceil},         {From::cos, To::cos},     {From::cosh, To::cosh},
      {From::expm1, To::expm1},       {From::floor, To::floor}, {From::log, To::log},
      {From::log1p, To::log1p},       {From::mish, To::mish},   {From::round, To::round},
      {From::sin, To::sin},           {From::sinh, To::sinh},   {From::softplus, To::softplus},
      {From::softsign, To::softsign}, {From::tan, To::tan}};
  for (const auto& [from, to] : kinds) {
    if (from == op.kind) return RealFunction{to};
  }
  return std::nullopt;
}

auto library_function(Unary::Kind kind) -> double (*)(double) {
  if (kind == Unary::Kind::exp) return [](double x) { return std::exp(x); };
  if (kind == Unary::Kind::log) return [](double x) { return std::log(x); };
  if (kind == Unary::Kind::sin) return [](double x) { return std::sin(x); };
  if (kind == Unary::Kind::cos) return [](double x) { return std::cos(x); };
  return nullptr;
}

template <class T>
ElementLoop plain_unary(const Unary& op) {
  using Kind = Unary::Kind;
  if (op.kind == Kind::neg) return plain_loop<T, T>([](T x) { return -wrapping(x); });
  if (op.kind == Kind::relu) return plain_loop<T, T>([](T x) { return greater_of(x, T{0}); });
  if (op.kind == Kind::sign) return plain_loop<T, T>([](T x) { return x > 0 ? T{1} : x < 0 ? T{-1} : x; });
  if constexpr (std::is_integral_v<T>) {
    if (op.kind == Kind::abs) return plain_loop<T, T>([](T x) { return x < 0 ? -wrapping(x) : wrapping(x); });
  } else {
    const T alpha = op.alpha, beta = op.beta;
    constexpr T endless = std::numeric_limits<T>::infinity();
    switch (op.kind) {
      case Kind::abs:
        return plain_loop<T, T>([](T x) { return std::fabs(x); });
      case Kind::sqrt:
        return plain_loop<T, T>([](T x) { return std::sqrt(x); });
      case Kind::reciprocal:
        return plain_loop<T, T>([](T x) { return 1 / x; });
      case Kind::is_nan:
        return plain_loop<uint8_t, T>([](T x) { return std::isnan(x); });
      case Kind::is_inf:
        // Nothing equals NaN, which stands for a sign that is not looked for.
        return plain_loop<uint8_t, T>([low = alpha != 0 ? -endless : NAN, high = beta != 0 ? endless : NAN](
                                          T x) { return (x == low) | (x == high); });
      case Kind::thresholded_relu:
        return plain_loop<T, T>([=](T x) { return x > alpha ? x : 0; });
      case Kind::shrink:
        return plain_loop<T, T>([=](T x) { return x < -alpha ? x + beta : x > alpha ? x - beta : 0; });
      default:
        break;
    }
  }
  return {};
}

/// The remainder has the sign of the dividend.
template <class T>
std::pair<T, T> divide(T a, T b) {
  require(b != 0, "cannot divide the integer {} by zero", a);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return {static_cast<T>(-wrapping(a)), 0};
  return {a / b, a % b};
}

/// As std::fmod. While the quotient has 24 bits, float64 holds its product with a float32 exactly.
template <class T>
T remainder_of(T a, T b) {
  const double quotient = double{a} / b;
  if (sizeof(T) > 4 || !(std::fabs(quotient) < 0x1p24) || std::isinf(b)) return std::fmod(a, b);
  return std::copysign(static_cast<T>(a - static_cast<double>(static_cast<int32_t>(quotient)) * b), a);
}

template <class T>
ElementLoop plain_binary(Binary::Kind kind) {
  using Kind = Binary::Kind;
  const auto computes = [](auto function) { return plain_loop<T, T, T>(function); };
  const auto compares = [](auto function) { return plain_loop<uint8_t, T, T>(function); };
  // clang-format off
  switch (kind) {
    case Kind::add: return computes([](T a, T b) { return wrapping(a) + wrapping(b); });
    case Kind::sub: return computes([](T a, T b) { return wrapping(a) - wrapping(b); });
    case Kind::mul: return computes([](T a, T b) { return wrapping(a) * wrapping(b); });
    case Kind::max: return computes([](T a, T b) { return greater_of(a, b); });
    case Kind::min: return computes([](T a, T b) { return lesser_of(a, b); });
    case Kind::equal: return compares(std::equal_to<T>());
    case Kind::less: return compares(std::less<T>());
    case Kind::less_or_equal: return compares(std::less_equal<T>());
    case Kind::greater: return compares(std::greater<T>());
    case Kind::greater_or_equal: return compares(std::greater_equal<T>());
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (kind == Kind::div) return computes(std::divides<T>());
    if (kind == Kind::fmod) return computes([](T a, T b) { return remainder_of(a, b); });
  } else {
    if (kind == Kind::div) return computes([](T a, T b) { return divide(a, b).first; });
    if (kind == Kind::fmod) return computes([](T a, T b) { return divide(a, b).second; });
    if (kind == Kind::mod) {
      return computes([](T a, T b) {
        const T rest = divide(a, b).second;
        return rest + (b & -static_cast<int>((rest != 0) & ((rest ^ b) < 0)));
      });
    }
  }
  // clang-format on
  return {};
}

/// A caller's booleans may be other bytes than 0 and 1.
ElementLoop logical_loop(Binary::Kind kind) {
  using Kind = Binary::Kind;
  const auto of = [](auto function) {
    return plain_loop<uint8_t, uint8_t, uint8_t>(
        [=](uint8_t a, uint8_t b) { return function(a != 0, b != 0); });
  };
  if (kind == Kind::logical_and) return of(std::bit_and<bool>());
  if (kind == Kind::logical_or) return of(std::bit_or<bool>());
  return kind == Kind::logical_xor ? of(std::not_equal_to<bool>()) : of(std::equal_to<bool>());
}

template <class Bits>
ElementLoop bitwise_loop(Binary::Kind kind, bool is_signed) {
  using Kind = Binary::Kind;
  const auto of = [](auto function) { return plain_loop<Bits, Bits, Bits>(function); };
  constexpr Bits width = 8 * sizeof(Bits);
  if (kind == Kind::bitwise_and) return of(std::bit_and<Bits>());
  if (kind == Kind::bitwise_or) return of(std::bit_or<Bits>());
  if (kind == Kind::bitwise_xor) return of(std::bit_xor<Bits>());
  if (is_signed) return {};
  if (kind == Kind::shift_left) return of([](Bits a, Bits b) { return b < width ? wrapping(a) << b : 0; });
  return of([](Bits a, Bits b) { return b < width ? a >> b : 0; });
}

}  // namespace

ElementLoop activation_loop(const kernels::SimdTarget& simd, const kernels::Activation& activation) {
  return [&simd, activation](int64_t count, const void* const* in, void* out) {
    simd.activate(activation, {1, count}, {floats_of(in[0])}, {static_cast<float*>(out)});
  };
}

ElementLoop arithmetic_loop(const kernels::SimdTarget& simd, kernels::Elementwise::Op op,
                            const kernels::Activation& activation) {
  return [&simd, op, activation](int64_t count, const void* const* in, void* out) {
    const float* const addend = op == kernels::Elementwise::Op::multiply_add ? floats_of(in[2]) : nullptr;
    simd.elementwise({op,
                      {1, count},
                      {{floats_of(in[0])}},
                      {{floats_of(in[1])}},
                      addend,
                      {static_cast<float*>(out)},
                      activation});
  };
}

ElementLoop unary_loop(const kernels::SimdTarget& simd, const Unary& op, DataType type) {
  if (op.kind == Unary::Kind::logical_not)
    return plain_loop<uint8_t, uint8_t>([](uint8_t x) { return x == 0; });
  if (op.kind == Unary::Kind::bitwise_not) {
    return kernels::with_bits_of(
        size_of(type), []<class Bits>(Bits) { return plain_loop<Bits, Bits>(std::bit_not<Bits>()); });
  }
  if (const auto function = type == DataType::float32 ? as_real_function(op) : std::nullopt) {
    return [&simd, function = *function](int64_t count, const void* const* in, void* out) {
      simd.map_real(function, count, floats_of(in[0]), static_cast<float*>(out));
    };
  }
  if (double (*const function)(double) = type == DataType::float64 ? library_function(op.kind) : nullptr)
    return plain_loop<double, double>(function);
  return among_usual_types(type, [&]<class T>(T) { return plain_unary<T>(op); });
}

ElementLoop binary_loop(const kernels::SimdTarget& simd, Binary::Kind kind, DataType type) {
  if (type == DataType::boolean) return logical_loop(kind);
  if (kind >= Binary::Kind::bitwise_and) {
    const bool is_signed = among_numbers(type, []<class T>(T) { return std::is_signed_v<T>; });
    return kernels::with_bits_of(size_of(type),
                                 [&]<class Bits>(Bits) { return bitwise_loop<Bits>(kind, is_signed); });
  }
  if (kind == Binary::Kind::pow && type == DataType::float32) {
    return [&simd](int64_t count, const void* const* in, void* out) {
      simd.power(count, floats_of(in[0]), floats_of(in[1]), static_cast<float*>(out));
    };
  }
  return among<float, double, int32_t, int64_t, uint8_t>(type,
                                                         [&]<class T>(T) { return plain_binary<T>(kind); });
}

ElementLoop power_loop(const kernels::SimdTarget& simd, float exponent) {
  if (exponent == 1) return activation_loop(simd, {});
  if (exponent == -1) return activation_loop(simd, {kernels::Activation::Kind::reciprocal});
  if (exponent == 2) return plain_loop<float, float>([](float x) { return x * x; });
  if (exponent == 3) return plain_loop<float, float>([](float x) { return x * x * x; });
  return {};
}

ElementLoop bound_loop(DataType type, bool is_upper) {
  return among<float, double, int32_t, int64_t, int8_t, uint8_t>(type, [&]<class T>(T) {
    return is_upper ? plain_loop<T, T, T>([](T x, T bound) { return x > bound ? bound : x; })
                    : plain_loop<T, T, T>([](T x, T bound) { return x < bound ? bound : x; });
  });
}

// Masks rather than a branch, since conditions follow no pattern.
ElementLoop select_loop(DataType type) {
  return kernels::with_bits_of(size_of(type), []<class Bits>(Bits) {
    return plain_loop<Bits, uint8_t, Bits, Bits>([](uint8_t condition, Bits a, Bits b) {
      const auto mask = static_cast<Bits>(condition != 0 ? ~Bits{} : 0);
      return (a & mask) | (b & ~mask);
    });
  });
}

}  // namespace plait::cpu
