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

bool is_narrow(DataType type) { return is_exotic(type) && size_of(type) == 1; }

Tensor view_of_byte(const Tensor& tensor, size_t index) {
  return Tensor::borrow(tensor.type(), {}, static_cast<uint8_t*>(tensor.data()) + index);
}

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

bool is_floating(DataType type) { return name_of(type).find("float") != std::string_view::npos; }

Number element(const Tensor& tensor, size_t index) {
  if (is_narrow(tensor.type()))
    return cast(view_of_byte(tensor, index), DataType::float64).values<double>()[0];
  if (is_short_float(tensor.type())) {
    return short_float(tensor.type()).decode(static_cast<const uint16_t*>(tensor.data())[index]);
  }
  Number value = 0;
  visit(tensor, index, [&](const auto* item) { value = *item; });
  return value;
}

std::string element_text(const Tensor& tensor, size_t index) {
  if (tensor.type() == DataType::string) return std::string(tensor.values<std::string_view>()[index]);
  const Number value = element(tensor, index);
  if (tensor.type() == DataType::float64) return fmt::format("{}", static_cast<double>(value));
  return is_floating(tensor.type()) ? fmt::format("{}", static_cast<float>(value))
                                    : fmt::format("{:.0f}", value);
}

void set_element(const Tensor& tensor, size_t index, Number value) {
  bool fits = tensor.type() != DataType::string;
  if (is_narrow(tensor.type())) {
    const auto wide = static_cast<double>(value);
    const Tensor narrow = cast(Tensor::borrow(DataType::float64, {}, &wide), tensor.type());
    static_cast<uint8_t*>(tensor.data())[index] = *static_cast<uint8_t*>(narrow.data());
    fits = is_floating(tensor.type()) || element(tensor, index) == value;
  }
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
  expect(type != DataType::string, "strings cannot be stored as raw bytes");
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
