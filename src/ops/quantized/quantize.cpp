#include "ops/quantized/quantize.hpp"

#include <cmath>

#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"
#include "tensor/narrow.hpp"

namespace plait {
namespace {

constexpr Types levels{"an 8- or 16-bit integer type, or a narrower type",
                       {DataType::int8, DataType::uint8, DataType::int16, DataType::uint16},
                       types::narrow.mask};
constexpr Types scale_types{"a floating-point type", {DataType::float8_e8m0fnu}, types::floats.mask};
constexpr Types levels_or_sums{
    "an 8- or 16-bit integer type, a narrower type, or int32", {DataType::int32}, levels.mask};
constexpr Types reals{"a floating-point type or int32", {DataType::int32}, types::floats.mask};

void check_parameters(const Inference& node, const Granularity& granularity) {
  const Dims &x = node.input(0).shape, &scale = node.input(1).shape;
  node.output().set_shape(x);
  const auto agree = [](const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), may_equal);
  };
  const bool may_be_one = may_equal(product(scale), 1);
  if (node.has(2)) {
    const Dims& zero = node.input(2).shape;
    require(agree(zero, scale) || (may_be_one && may_equal(product(zero), 1)),
            "the zero point has shape {}; expected {}, like the scale", zero, scale);
  }
  if (may_be_one) return;
  const size_t axis = resolve_axis(granularity.axis, x.size());
  Dims expected{x[axis]};
  if (granularity.block_size > 0) {
    expected = x;
    expected[axis] =
        x[axis].is_constant() ? ceil_div(x[axis].value(), granularity.block_size) : Dim::unknown();
  }
  require(agree(scale, expected), "the scale has shape {}; expected a scalar, or {} for axis {} of {}", scale,
          expected, axis, x);
}

/// Writes `function(x, scale, zero point)` for each element.
template <class F>
void map_with_levels(const Arguments& node, const Granularity& granularity, const F& function) {
  const TensorView &x = node.input(0), &scales = node.input(1);
  const auto convert_line = [&](Line line, int64_t parameter) {
    const auto scale = read<double>(scales, parameter);
    const double zero = node.has(2) ? read<double>(node.input(2), parameter) : 0;
    map_values<double>(x, node.output(), line, [&](double value) { return function(value, scale, zero); });
  };
  if (scales.size() == 1) return convert_line(all_of(x), 0);
  const AroundAxis around(x.shape, granularity.axis);
  if (granularity.block_size == 0 && around.inner == 1) {
    for (int64_t column = 0; column < around.length; ++column)
      convert_line({column, around.length, around.outer}, column);
    return;
  }
  if (granularity.block_size == 0) {
    for (int64_t row = 0; row < around.outer * around.length; ++row)
      convert_line({row * around.inner, 1, around.inner}, row % around.length);
    return;
  }
  const AroundAxis blocks(scales.shape, granularity.axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    const Line line = around.line(number);
    for (int64_t block = 0; block < blocks.length; ++block) {
      const int64_t first = block * granularity.block_size;
      convert_line({line.at(first), line.step, std::min(granularity.block_size, line.count - first)},
                   blocks.line(number).at(block));
    }
  }
}

/// The nearest value of a floating-point type. Any other type leaves it exact.
double rounded_to(DataType type, double value) {
  if (type == DataType::float32) return static_cast<float>(value);
  if (!is_floating(type)) return value;
  double room = 0;
  const TensorView element{type, {}, &room};
  write(element, 0, value);
  return read<double>(element);
}

DataType take_type(Attributes& attributes, std::string_view name, const Types& allowed) {
  const auto number = attributes.take_or<int64_t>(name, 0);
  if (number == 0) return DataType::undefined;
  const auto type = static_cast<DataType>(number);
  require(number > 0 && number <= INT32_MAX && name_of(type) != "unknown",
          "attribute '{}' is {}, which is not an element type", name, number);
  require<UnsupportedError>(size_of(type) != 0, "attribute '{}' is {}, which is not supported", name, type);
  require((allowed.mask >> number & 1) != 0, "attribute '{}' is {}; expected {}", name, type,
          allowed.description);
  return type;
}

Granularity take_granularity(Attributes& attributes) {
  const Granularity granularity{attributes.take_or<int64_t>("axis", 1),
                                attributes.take_or<int64_t>("block_size", 0)};
  require(granularity.block_size >= 0, "attribute 'block_size' is {}; expected 0 or more",
          granularity.block_size);
  return granularity;
}

OpPtr parse_quantize(Attributes& attributes) {
  QuantizeLinear op;
  op.saturates = attributes.take_flag("saturate", true);
  op.granularity = take_granularity(attributes);
  op.output_type = take_type(attributes, "output_dtype", levels);
  op.precision = take_type(attributes, "precision", reals);
  return make_op(op);
}

OpPtr parse_dequantize(Attributes& attributes) {
  DequantizeLinear op;
  op.granularity = take_granularity(attributes);
  op.output_type = take_type(attributes, "output_dtype", types::floats);
  return make_op(op);
}

constexpr OpEntry quantize_entries[] = {{"QuantizeLinear", parse_quantize, 2, 3},
                                        {"DequantizeLinear", parse_dequantize, 2, 3},
                                        {"DynamicQuantizeLinear", plain<DynamicQuantizeLinear>, 1, 1, 3}};

}  // namespace

extern constinit const OpTable quantize_ops{quantize_entries};

int64_t nearest_level(double quotient, int64_t zero_point, DataType type) {
  const int64_t count = int64_t{1} << bits_of(type);
  const int64_t lowest = is_signed_integer(type) ? -count / 2 : 0;
  if (std::isnan(quotient)) return lowest;
  // Unlike nearbyint, this does not depend on the host's rounding mode.
  const double bounded = std::clamp(quotient, -1e6, 1e6);
  auto nearest = static_cast<int64_t>(bounded);
  const double rest = std::fabs(bounded - static_cast<double>(nearest));
  if (rest > 0.5 || (rest == 0.5 && nearest % 2 != 0)) nearest += bounded < 0 ? -1 : 1;
  return std::clamp(nearest + zero_point, lowest, lowest + count - 1);
}

std::string_view QuantizeLinear::name() const { return "QuantizeLinear"; }

void QuantizeLinear::infer_types(const Inference& node) const {
  require_types(node, 0, reals, 1);
  require_types(node, 1, node.input(1).type == DataType::int32 ? reals : scale_types, 1);
  require_types(node, 2, levels);
  const bool is_declared = output_type != DataType::undefined;
  const DataType type = node.has(2) ? node.input(2).type : is_declared ? output_type : DataType::uint8;
  require(!is_declared || type == output_type,
          "attribute 'output_dtype' is {}, but the zero point has type {}", output_type, type);
  node.output().type = type;
}

void QuantizeLinear::infer_shapes(const Inference& node) const { check_parameters(node, granularity); }

void QuantizeLinear::compute(const Arguments& node) const {
  const DataType type = precision != DataType::undefined ? precision : node.input(1).type;
  map_with_levels(node, granularity, [&](double x, double scale, double zero) {
    const double quotient = rounded_to(type, rounded_to(type, x) / rounded_to(type, scale));
    const DataType level = node.output().type;
    if (is_narrow_float(level))
      return rounded_to_narrow(level, zero == 0 ? quotient : quotient + zero, {saturates});
    return static_cast<double>(nearest_level(quotient, static_cast<int64_t>(zero), level));
  });
}

std::string_view DequantizeLinear::name() const { return "DequantizeLinear"; }

void DequantizeLinear::infer_types(const Inference& node) const {
  require_types(node, 0, levels_or_sums, 1);
  require_types(node, 1, scale_types, 1);
  if (node.has(2)) require_type_of(node, 2, 0);
  node.output().type = output_type != DataType::undefined ? output_type
                       : is_floating(node.input(1).type)  ? node.input(1).type
                                                          : DataType::float32;
}

void DequantizeLinear::infer_shapes(const Inference& node) const { check_parameters(node, granularity); }

void DequantizeLinear::compute(const Arguments& node) const {
  map_with_levels(node, granularity, [](double x, double scale, double zero) {
    return rounded_to(DataType::float32, x - zero) * scale;
  });
}

std::string_view DynamicQuantizeLinear::name() const { return "DynamicQuantizeLinear"; }

void DynamicQuantizeLinear::infer_types(const Inference& node) const {
  require_types(node, 0, types::only_float32);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    node.output(i).type = i == 1 ? DataType::float32 : DataType::uint8;
}

void DynamicQuantizeLinear::infer_shapes(const Inference& node) const {
  for (size_t i = 0; i < node.outputs.size(); ++i)
    node.output(i).set_shape(i == 0 ? node.input(0).shape : Dims());
}

void DynamicQuantizeLinear::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  float low = 0, high = 0;
  for_each_value<double>(x, all_of(x), [&](double value) {
    if (value < low) low = static_cast<float>(value);
    if (value > high) high = static_cast<float>(value);
  });
  const float scale = low == high ? 1 : (high - low) / 255;
  const int64_t zero = nearest_level(-low / scale, 0, DataType::uint8);
  if (node.wants(1)) write<double>(node.output(1), 0, scale);
  if (node.wants(2)) write(node.output(2), 0, zero);
  if (!node.wants(0)) return;
  map_values<double>(x, node.output(), all_of(x), [&](double value) {
    return static_cast<double>(nearest_level(static_cast<float>(value) / scale, zero, DataType::uint8));
  });
}

}  // namespace plait
