#include "ops/math/unary.hpp"

#include <numbers>

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

using UnaryKind = Unary::Kind;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return larger(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
double clamp_to_unit(double x) { return smaller(larger(x, 0.0), 1.0); }

double gelu_tanh(double x) {
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// Halves go to the even neighbour, whatever the host's rounding mode.
double round_to_even(double x) { return std::isinf(x) ? x : std::copysign(x - std::remainder(x, 1.0), x); }

double shrink(double x, double lambda, double bias) {
  if (x < -lambda) return x + bias;
  return x > lambda ? x - bias : 0;
}

/// The functions that take integers as they are.
template <class T>
T apply_exact(UnaryKind kind, T x) {
  // clang-format off
  switch (kind) {
    case UnaryKind::abs: return magnitude(x);
    case UnaryKind::neg: return negated(x);
    case UnaryKind::relu: return larger(x, T{0});
    case UnaryKind::sign: return x > 0 ? T{1} : is_negative(x) ? static_cast<T>(-1) : x;
    case UnaryKind::logical_not: return x == 0 ? 1 : 0;
    default: return minus(negated(x), T{1});  // bitwise_not, in two's complement
  }
  // clang-format on
}

double apply_real(UnaryKind kind, double x, double alpha, double beta) {
  // clang-format off
  switch (kind) {
    case UnaryKind::acos: return std::acos(x);
    case UnaryKind::acosh: return std::acosh(x);
    case UnaryKind::asin: return std::asin(x);
    case UnaryKind::asinh: return std::asinh(x);
    case UnaryKind::atan: return std::atan(x);
    case UnaryKind::atanh: return std::atanh(x);
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::celu: return x > 0 ? x : alpha * std::expm1(x / alpha);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::cosh: return std::cosh(x);
    case UnaryKind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case UnaryKind::erf: return std::erf(x);
    case UnaryKind::exp: return std::exp(x);
    case UnaryKind::expm1: return std::expm1(x);
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::gelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case UnaryKind::gelu_tanh: return gelu_tanh(x);
    case UnaryKind::hard_sigmoid: return clamp_to_unit(alpha * x + beta);
    case UnaryKind::hard_swish: return x * clamp_to_unit(x / 6 + 0.5);
    case UnaryKind::is_inf: return std::isinf(x) ? (x < 0 ? alpha : beta) : 0;
    case UnaryKind::is_nan: return std::isnan(x) ? 1 : 0;
    case UnaryKind::leaky_relu: return x < 0 ? alpha * x : x;
    case UnaryKind::log: return std::log(x);
    case UnaryKind::log1p: return std::log1p(x);
    case UnaryKind::mish: return x * std::tanh(softplus(x));
    case UnaryKind::reciprocal: return 1 / x;
    case UnaryKind::round: return round_to_even(x);
    case UnaryKind::selu: return beta * (x > 0 ? x : alpha * std::expm1(x));
    case UnaryKind::shrink: return shrink(x, alpha, beta);
    case UnaryKind::sigmoid: return sigmoid(x);
    case UnaryKind::silu: return x * sigmoid(alpha * x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::sinh: return std::sinh(x);
    case UnaryKind::softplus: return softplus(x);
    case UnaryKind::softsign: return x / (1 + std::fabs(x));
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::tan: return std::tan(x);
    case UnaryKind::tanh: return std::tanh(x);
    case UnaryKind::thresholded_relu: return x > alpha ? x : 0;
    default: return apply_exact(kind, x);
  }
  // clang-format on
}

const Types& unary_types(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::abs:
    case UnaryKind::erf:  // of integers until opset 13
    case UnaryKind::shrink:
    case UnaryKind::sign:
      return types::numbers;
    case UnaryKind::neg:
    case UnaryKind::relu:
      return types::signed_numbers;
    case UnaryKind::bitwise_not:
      return types::integers;
    case UnaryKind::logical_not:
      return types::only_bool;
    default:
      return types::floats;
  }
}

template <UnaryKind kind>
OpPtr with_alpha_of_one(Attributes& attributes) {
  return make_op(Unary(kind, attributes.take_or("alpha", 1.0F)));
}

OpPtr parse_gelu(Attributes& attributes) {
  const bool approximate = attributes.take_choice<bool>("approximate", {"none", "tanh"});
  return make_op(Unary(approximate ? UnaryKind::gelu_tanh : UnaryKind::gelu));
}

OpPtr parse_hard_sigmoid(Attributes& attributes) {
  return make_op(
      Unary(UnaryKind::hard_sigmoid, attributes.take_or("alpha", 0.2F), attributes.take_or("beta", 0.5F)));
}

OpPtr parse_is_inf(Attributes& attributes) {
  return make_op(Unary(UnaryKind::is_inf, attributes.take_flag("detect_negative", true) ? 1 : 0,
                       attributes.take_flag("detect_positive", true) ? 1 : 0));
}

OpPtr parse_leaky_relu(Attributes& attributes) {
  return make_op(Unary(UnaryKind::leaky_relu, attributes.take_or("alpha", 0.01F)));
}

OpPtr parse_selu(Attributes& attributes) {
  return make_op(Unary(UnaryKind::selu, attributes.take_or("alpha", 1.67326319F),
                       attributes.take_or("gamma", 1.05070102F)));
}

OpPtr parse_shrink(Attributes& attributes) {
  return make_op(
      Unary(UnaryKind::shrink, attributes.take_or("lambd", 0.5F), attributes.take_or("bias", 0.0F)));
}

template <UnaryKind kind>
constexpr auto bare_unary = plain<Unary, kind>;

// In the order of Unary::Kind, which finds its name here. Both forms of Gelu share one entry.
constexpr OpEntry unary_entries[] = {
    {"Abs", bare_unary<UnaryKind::abs>},
    {"Acos", bare_unary<UnaryKind::acos>},
    {"Acosh", bare_unary<UnaryKind::acosh>},
    {"Asin", bare_unary<UnaryKind::asin>},
    {"Asinh", bare_unary<UnaryKind::asinh>},
    {"Atan", bare_unary<UnaryKind::atan>},
    {"Atanh", bare_unary<UnaryKind::atanh>},
    {"BitwiseNot", bare_unary<UnaryKind::bitwise_not>},
    {"Ceil", bare_unary<UnaryKind::ceil>},
    {"Celu", with_alpha_of_one<UnaryKind::celu>},
    {"Cos", bare_unary<UnaryKind::cos>},
    {"Cosh", bare_unary<UnaryKind::cosh>},
    {"Elu", with_alpha_of_one<UnaryKind::elu>},
    {"Erf", bare_unary<UnaryKind::erf>},
    {"Exp", bare_unary<UnaryKind::exp>},
    {"Expm1", bare_unary<UnaryKind::expm1>},
    {"Floor", bare_unary<UnaryKind::floor>},
    {"Gelu", parse_gelu},
    {"HardSigmoid", parse_hard_sigmoid},
    {"HardSwish", bare_unary<UnaryKind::hard_swish>},
    {"IsInf", parse_is_inf},
    {"IsNaN", bare_unary<UnaryKind::is_nan>},
    {"LeakyRelu", parse_leaky_relu},
    {"Log", bare_unary<UnaryKind::log>},
    {"Log1p", bare_unary<UnaryKind::log1p>},
    {"Not", bare_unary<UnaryKind::logical_not>},
    {"Mish", bare_unary<UnaryKind::mish>},
    {"Neg", bare_unary<UnaryKind::neg>},
    {"Reciprocal", bare_unary<UnaryKind::reciprocal>},
    {"Relu", bare_unary<UnaryKind::relu>},
    {"Round", bare_unary<UnaryKind::round>},
    {"Selu", parse_selu},
    {"Shrink", parse_shrink},
    {"Sigmoid", bare_unary<UnaryKind::sigmoid>},
    {"Sign", bare_unary<UnaryKind::sign>},
    {"Swish", with_alpha_of_one<UnaryKind::silu>},
    {"Sin", bare_unary<UnaryKind::sin>},
    {"Sinh", bare_unary<UnaryKind::sinh>},
    {"Softplus", bare_unary<UnaryKind::softplus>},
    {"Softsign", bare_unary<UnaryKind::softsign>},
    {"Sqrt", bare_unary<UnaryKind::sqrt>},
    {"Tan", bare_unary<UnaryKind::tan>},
    {"Tanh", bare_unary<UnaryKind::tanh>},
    {"ThresholdedRelu", with_alpha_of_one<UnaryKind::thresholded_relu>},
    {"Clip", plain<Clip>, 1, 3},
};

}  // namespace

extern constinit const OpTable unary_ops{unary_entries};

std::string_view Unary::name() const {
  return unary_entries[static_cast<size_t>(kind) - (kind >= UnaryKind::gelu_tanh ? 1 : 0)].name;
}

Continuity Unary::continuity() const {
  // These jump, have a pole, or have a domain that ends at a number other than 0.
  // clang-format off
  switch (kind) {
    case UnaryKind::ceil: case UnaryKind::floor: case UnaryKind::round: case UnaryKind::sign: case UnaryKind::shrink:
    case UnaryKind::thresholded_relu: case UnaryKind::is_inf: case UnaryKind::is_nan:
    case UnaryKind::acos: case UnaryKind::acosh: case UnaryKind::asin: case UnaryKind::atanh: case UnaryKind::log1p: case UnaryKind::tan:
      return Continuity::sensitive;
    default:
      return Continuity::continuous;
  }
  // clang-format on
}

void Unary::infer_types(const Inference& node) const {
  const DataType type = common_type(node, 0, unary_types(kind));
  node.output().type = kind == UnaryKind::is_inf || kind == UnaryKind::is_nan ? DataType::boolean : type;
}

void Unary::infer_shapes(const Inference& node) const {
  node.output().set_shape(node.input(0).shape);
  if (kind != UnaryKind::neg) return;
  const Integers values(node.input(0));
  track(node.output(), [&](size_t i) {
    return values[i].value() == INT64_MIN ? Dim::unknown() : narrowed(values[i] * -1, node.output().type);
  });
}

void Unary::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  if (is_floating(x.type) || kind == UnaryKind::erf || kind == UnaryKind::shrink) {
    map_values<double>(x, node.output(), all_of(x),
                       [&](double value) { return apply_real(kind, value, alpha, beta); });
    return;
  }
  with_wide_type(x.type, [&]<class T>(T) {
    map_values<T>(x, node.output(), all_of(x), [&](T value) { return apply_exact(kind, value); });
  });
}

std::string_view Clip::name() const { return "Clip"; }

void Clip::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::numbers);
}

void Clip::infer_shapes(const Inference& node) const {
  if (node.has(1)) require_scalar(node.input(1), "min");
  if (node.has(2)) require_scalar(node.input(2), "max");
  node.output().set_shape(node.input(0).shape);
}

void Clip::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  with_wide_type(x.type, [&]<class T>(T) {
    const bool has_low = node.has(1), has_high = node.has(2);
    const T low = has_low ? read<T>(node.input(1)) : 0;
    const T high = has_high ? read<T>(node.input(2)) : 0;
    map_values<T>(x, node.output(), all_of(x), [=](T value) {
      if (has_low && value < low) value = low;
      return has_high && value > high ? high : value;
    });
  });
}

}  // namespace plait
