#include "tensor/narrow.hpp"

#include <algorithm>
#include <cmath>

namespace plait {
namespace {

constexpr int no_code = -1;

/// A format with a sign. Its codes are those of the magnitude, but for a `nan` that takes the place of -0.
struct FloatFormat {
  int fraction_bits, bias, largest, infinity, nan;
};

FloatFormat format_of(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::float8_e4m3fn: return {3, 7, 0x7E, no_code, 0x7F};
    case DataType::float8_e4m3fnuz: return {3, 8, 0x7F, no_code, 0x80};
    case DataType::float8_e5m2: return {2, 15, 0x7B, 0x7C, 0x7E};
    case DataType::float8_e5m2fnuz: return {2, 16, 0x7F, no_code, 0x80};
    case DataType::float6_e2m3fn: return {3, 1, 0x1F, no_code, no_code};
    case DataType::float6_e3m2fn: return {2, 3, 0x1F, no_code, no_code};
    default: return {1, 1, 0x7, no_code, no_code};
  }
  // clang-format on
}

/// Ties go to the even one, whatever the thread's rounding mode.
double nearest_even(double value) { return value - std::remainder(value, 1); }

constexpr int power_bias = 127, power_nan = 0xFF;

uint8_t power_of_two_bits(double magnitude, NarrowRounding rounding) {
  if (std::isnan(magnitude)) return power_nan;
  int code = magnitude == 0 ? -1 : power_nan;
  if (magnitude != 0 && std::isfinite(magnitude)) {
    const double fraction = std::scalbn(magnitude, -std::ilogb(magnitude));
    using enum NarrowRounding::Mode;
    const bool rises = rounding.mode == up ? fraction > 1 : rounding.mode == nearest && fraction >= 1.5;
    code = std::ilogb(magnitude) + (rises ? 1 : 0) + power_bias;
  }
  const int bounded = std::clamp(code, 0, power_nan - 1);
  return bounded == code || rounding.saturates ? bounded : power_nan;
}

}  // namespace

double narrow_value(DataType type, uint8_t bits) {
  if (type == DataType::float8_e8m0fnu) return bits == power_nan ? NAN : std::ldexp(1.0, bits - power_bias);
  const int sign = 1 << (bits_of(type) - 1), magnitude = bits & (sign - 1);
  if (is_narrow_integer(type)) return magnitude + (is_signed_integer(type) ? -(bits & sign) : bits & sign);
  const FloatFormat format = format_of(type);
  if (bits == format.nan) return NAN;
  double value = magnitude == format.infinity ? HUGE_VAL : NAN;
  if (magnitude <= format.largest) {
    const int exponent = std::max(magnitude >> format.fraction_bits, 1);
    value = std::ldexp(magnitude - ((exponent - 1) << format.fraction_bits),
                       exponent - format.bias - format.fraction_bits);
  }
  return (bits & sign) != 0 ? -value : value;
}

uint8_t narrow_bits(DataType type, double value, NarrowRounding rounding) {
  const int top_bit = 1 << (bits_of(type) - 1);
  if (is_narrow_integer(type)) {
    const int lowest = is_signed_integer(type) ? -top_bit : 0;
    return value > lowest - 1 && value < lowest + 2 * top_bit ? static_cast<int>(value) & (2 * top_bit - 1)
                                                              : 0;
  }
  const double magnitude = std::fabs(value);
  if (type == DataType::float8_e8m0fnu) return power_of_two_bits(magnitude, rounding);
  const FloatFormat format = format_of(type);
  const int sign = std::signbit(value) ? top_bit : 0;
  if (std::isnan(value)) return format.nan == no_code ? 0 : sign | format.nan;
  int code = format.largest + 1;
  if (magnitude < 0x1p20) {
    const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
    // A fraction that rounds up carries into the exponent.
    code = ((exponent + format.bias - 1) << format.fraction_bits) +
           static_cast<int>(nearest_even(std::ldexp(magnitude, format.fraction_bits - exponent)));
  }
  if (code > format.largest) {
    code = rounding.saturates || format.nan == no_code ? format.largest
           : format.infinity != no_code                ? format.infinity
                                                       : format.nan;
  }
  return code == 0 && format.nan == top_bit ? 0 : sign | code;
}

}  // namespace plait
