#include "elements.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text.hpp"

namespace plait::cli {
namespace {

// A 16-bit floating-point format, by the bits of its fraction.
struct ShortFloat {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int infinity() const { return (2 * bias() + 1) << fraction_bits; }

  Number decode(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF, exponent = std::max(magnitude >> fraction_bits, 1);
    Number value = magnitude == infinity() ? INFINITY : NAN;
    if (magnitude < infinity()) {
      value = std::ldexp(magnitude - ((exponent - 1) << fraction_bits), exponent - bias() - fraction_bits);
    }
    return bits == magnitude ? value : -value;
  }

  uint16_t encode(Number value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7FFF : infinity());
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    // A fraction that rounds up carries into the exponent.
    const auto digits =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(((exponent + bias() - 1) << fraction_bits) + digits, infinity());
  }
};

ShortFloat short_float(DataType type) { return {type == DataType::float16 ? 10 : 7}; }
bool is_short_float(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }

// Calls `body` with a pointer to the element, if its type is one of `Types`.
template <class... Types, class Body>
void visit_as(const Tensor& tensor, size_t index, const Body& body) {
  const DataType type = tensor.type();
  ((type == data_type_of<Types> ? body(static_cast<Types*>(tensor.data()) + index) : void()), ...);
}

template <class Body>
void visit(const Tensor& tensor, size_t index, const Body& body) {
  visit_as<float, double, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      tensor, index, body);
}

}  // namespace

bool is_floating(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || is_short_float(type);
}

Number element(const Tensor& tensor, size_t index) {
  if (is_short_float(tensor.type())) {
    return short_float(tensor.type()).decode(static_cast<const uint16_t*>(tensor.data())[index]);
  }
  Number value = 0;
  visit(tensor, index, [&](const auto* item) { value = *item; });
  return value;
}

void set_element(const Tensor& tensor, size_t index, Number value) {
  bool fits = true;
  if (is_short_float(tensor.type())) {
    static_cast<uint16_t*>(tensor.data())[index] = short_float(tensor.type()).encode(value);
    fits = !std::isfinite(value) || std::isfinite(element(tensor, index));
  }
  visit(tensor, index, [&]<class T>(T* item) {
    using Limits = std::numeric_limits<T>;
    fits = std::isfinite(value) ? value >= Limits::lowest() && value <= Limits::max() : Limits::has_infinity;
    if (fits) *item = static_cast<T>(value);
  });
  expect(fits, "the value {} does not fit {}", static_cast<double>(value), name_of(tensor.type()));
}

Tensor convert(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  for (size_t i = 0; i < result.size(); ++i) set_element(result, i, element(tensor, i));
  return result;
}

Tensor from_bytes(DataType type, std::span<const int64_t> shape, std::string_view bytes) {
  // Borrowing checks the shape without allocating what a corrupt one asks for.
  const Tensor view = Tensor::borrow(type, shape, bytes.empty() ? "" : bytes.data());
  expect(view.bytes() == bytes.size(), "{} of shape {} takes {} bytes, but there are {}", name_of(type),
         format_shape(shape), view.bytes(), bytes.size());
  Tensor tensor = view.clone();
  if (type == DataType::boolean) {
    std::transform(bytes.begin(), bytes.end(), tensor.values<bool>().begin(), [](char c) { return c != 0; });
  }
  return tensor;
}

}  // namespace plait::cli
