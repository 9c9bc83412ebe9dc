#include "ops/support/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/checkpoint.hpp"
#include "tensor/narrow.hpp"

namespace plait {
namespace {

/// An IEEE 754 binary format of 16 bits.
template <int fraction_bits>
struct ShortFloat {
  static constexpr int bias = (1 << (14 - fraction_bits)) - 1;
  static constexpr int implicit_one = 1 << fraction_bits;
  static constexpr int infinity = 0x8000 - implicit_one;

  /// Rounds once: going through float would round twice.
  static ShortFloat nearest(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    return {static_cast<uint16_t>(sign | magnitude_bits(std::fabs(value)))};
  }

  static int magnitude_bits(double magnitude) {
    if (std::isnan(magnitude)) return infinity | implicit_one / 2;
    const auto wide = std::bit_cast<uint64_t>(magnitude);
    const int exponent = static_cast<int>(wide >> 52) - 1023;
    if (exponent > bias) return infinity;
    const int kept_exponent = std::max(exponent, 1 - bias);
    const int dropped = 52 - fraction_bits + kept_exponent - exponent;
    if (dropped > 53) return 0;
    constexpr uint64_t one = uint64_t{1} << 52;
    const uint64_t significand = one | (wide & (one - 1));
    const uint64_t to_nearest_even = (uint64_t{1} << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
    // The significand's leading 1, and any carry from rounding, add to the exponent.
    return (kept_exponent + bias - 1) * implicit_one +
           static_cast<int>((significand + to_nearest_even) >> dropped);
  }

  double value() const {
    const int magnitude = bits & 0x7FFF;
    double result = magnitude == infinity ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    if (magnitude < infinity) {
      const int exponent = std::max(magnitude >> fraction_bits, 1);
      const auto unit =
          std::bit_cast<double>(static_cast<uint64_t>(exponent - bias - fraction_bits + 1023) << 52);
      result = (magnitude - (exponent - 1) * implicit_one) * unit;
    }
    return bits != magnitude ? -result : result;
  }

  uint16_t bits;
};

/// A caller's array may hold bytes other than 0 and 1, which C++'s bool must not.
struct Boolean {
  static Boolean nearest(double value) { return {value != 0}; }
  int value() const { return byte != 0 ? 1 : 0; }

  uint8_t byte;
};

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(value.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::nearest(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class F>
void with_stored_type(DataType type, const F& function) {
  // clang-format off
  switch (type) {
    case DataType::float32: return function(float{});
    case DataType::float64: return function(double{});
    case DataType::float16: return function(ShortFloat<10>{});
    case DataType::bfloat16: return function(ShortFloat<7>{});
    case DataType::boolean: return function(Boolean{});
    case DataType::int8: return function(int8_t{});
    case DataType::int16: return function(int16_t{});
    case DataType::int32: return function(int32_t{});
    case DataType::int64: return function(int64_t{});
    case DataType::uint8: return function(uint8_t{});
    case DataType::uint16: return function(uint16_t{});
    case DataType::uint32: return function(uint32_t{});
    case DataType::uint64: return function(uint64_t{});
    default: fail<UnsupportedError>("tensors of type {} are not supported", type);
  }
  // clang-format on
}

template <class Wide, class Stored>
Wide load_one(const char* data, int64_t offset, Stored element) {
  std::memcpy(&element, data + offset * sizeof element, sizeof element);
  return convert<Wide>(element);
}

}  // namespace

template <class Wide>
void load(const TensorView& tensor, Line line, Wide* values) {
  checkpoint(line.count);
  if (is_narrow(tensor.type)) {
    for (int64_t i = 0; i < line.count; ++i)
      values[i] = convert<Wide>(narrow_value(tensor.type, tensor.as<uint8_t>()[line.at(i)]));
    return;
  }
  with_stored_type(tensor.type, [=, data = tensor.as<const char>()](auto zero) {
    for (int64_t i = 0; i < line.count; ++i) values[i] = load_one<Wide>(data, line.at(i), zero);
  });
}

template <class Wide>
void store(const TensorView& tensor, Line line, const Wide* values) {
  checkpoint(line.count);
  if (is_narrow(tensor.type)) {
    for (int64_t i = 0; i < line.count; ++i) {
      const bool wraps = std::is_integral_v<Wide> && is_narrow_integer(tensor.type);
      tensor.as<uint8_t>()[line.at(i)] =
          wraps ? static_cast<uint64_t>(values[i]) & ((1U << bits_of(tensor.type)) - 1)
                : narrow_bits(tensor.type, static_cast<double>(values[i]));
    }
    return;
  }
  with_stored_type(tensor.type, [=, data = tensor.as<char>()](auto element) {
    for (int64_t i = 0; i < line.count; ++i) {
      element = convert<decltype(element)>(values[i]);
      std::memcpy(data + line.at(i) * sizeof element, &element, sizeof element);
    }
  });
}

template void load(const TensorView&, Line, double*);
template void load(const TensorView&, Line, int64_t*);
template void load(const TensorView&, Line, uint64_t*);
template void store(const TensorView&, Line, const double*);
template void store(const TensorView&, Line, const int64_t*);
template void store(const TensorView&, Line, const uint64_t*);

void load_scattered(const TensorView& tensor, int64_t base, std::span<const int64_t> offsets,
                    double* values) {
  checkpoint(std::ssize(offsets));
  with_stored_type(tensor.type, [=, data = tensor.as<const char>()](auto zero) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      values[i] = offsets[i] < 0 ? 0 : load_one<double>(data, base + offsets[i], zero);
    }
  });
}

Axes read_list(const TensorView& tensor) {
  Axes list(tensor.size());
  load(tensor, all_of(tensor), list.data());
  return list;
}

}  // namespace plait
