#include "ops/math/unary.hpp"

#include <numbers>

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

using Kind = Unary::Kind;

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
T apply_exact(Kind kind, T x) {
  // clang-format off
  switch (kind) {
    case Kind::abs: return magnitude(x);
    case Kind::neg: return negated(x);
    case Kind::relu: return larger(x, T{0});
    case Kind::sign: return x > 0 ? T{1} : is_negative(x) ? static_cast<T>(-1) : x;
    case Kind::logical_not: return x == 0 ? 1 : 0;
    default: return minus(negated(x), T{1});  // bitwise_not, in two's complement
  }
  // clang-format on
}

double apply_real(Kind kind, double x, double alpha, double beta) {
  // clang-format off
  switch (kind) {
    case Kind::acos: return std::acos(x);
    case Kind::acosh: return std::acosh(x);
    case Kind::asin: return std::asin(x);
    case Kind::asinh: return std::asinh(x);
    case Kind::atan: return std::atan(x);
    case Kind::atanh: return std::atanh(x);
    case Kind::ceil: return std::ceil(x);
    case Kind::celu: return x > 0 ? x : alpha * std::expm1(x / alpha);
    case Kind::cos: return std::cos(x);
    case Kind::cosh: return std::cosh(x);
    case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::erf: return std::erf(x);
    case Kind::exp: return std::exp(x);
    case Kind::expm1: return std::expm1(x);
    case Kind::floor: return std::floor(x);
    case Kind::gelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Kind::gelu_tanh: return gelu_tanh(x);
    case Kind::hard_sigmoid: return clamp_to_unit(alpha * x + beta);
    case Kind::hard_swish: return x * clamp_to_unit(x / 6 + 0.5);
    case Kind::is_inf: return std::isinf(x) ? (x < 0 ? alpha : beta) : 0;
    case Kind::is_nan: return std::isnan(x) ? 1 : 0;
    case Kind::leaky_relu: return x < 0 ? alpha * x : x;
    case Kind::log: return std::log(x);
    case Kind::log1p: return std::log1p(x);
    case Kind::mish: return x * std::tanh(softplus(x));
    case Kind::reciprocal: return 1 / x;
    case Kind::round: return round_to_even(x);
    case Kind::selu: return beta * (x > 0 ? x : alpha * std::expm1(x));
    case Kind::shrink: return shrink(x, alpha, beta);
    case Kind::sigmoid: return sigmoid(x);
    case Kind::silu: return x * sigmoid(alpha * x);
    case Kind::sin: return std::sin(x);
    case Kind::sinh: return std::sinh(x);
    case Kind::softplus: return softplus(x);
    case Kind::softsign: return x / (1 + std::fabs(x));
    case Kind::sqrt: return std::sqrt(x);
    case Kind::tan: return std::tan(x);
    case Kind::tanh: return std::tanh(x);
    case Kind::thresholded_relu: return x > alpha ? x : 0;
    default: return apply_exact(kind, x);
  }
  // clang-format on
}

const Types& allowed_types(Kind kind) {
  switch (kind) {
    case Kind::abs:
    case Kind::erf:  // of integers until opset 13
    case Kind::shrink:
    case Kind::sign:
      return types::numbers;
    case Kind::neg:
    case Kind::relu:
      return types::signed_numbers;
    case Kind::bitwise_not:
      return types::integers;
    case Kind::logical_not:
      return types::only_bool;
    default:
      return types::floats;
  }
}

template <Kind kind>
OpPtr with_alpha_of_one(Attributes& attributes) {
  return make_op(Unary(kind, attributes.take_or("alpha", 1.0F)));
}

OpPtr parse_gelu(Attributes& attributes) {
  const bool approximate = attributes.take_choice<bool>("approximate", {"none", "tanh"});
  return make_op(Unary(approximate ? Kind::gelu_tanh : Kind::gelu));
}

OpPtr parse_hard_sigmoid(Attributes& attributes) {
  return make_op(
      Unary(Kind::hard_sigmoid, attributes.take_or("alpha", 0.2F), attributes.take_or("beta", 0.5F)));
}

OpPtr parse_is_inf(Attributes& attributes) {
  return make_op(Unary(Kind::is_inf, attributes.take_flag("detect_negative", true) ? 1 : 0,
                       attributes.take_flag("detect_positive", true) ? 1 : 0));
}

OpPtr parse_leaky_relu(Attributes& attributes) {
  return make_op(Unary(Kind::leaky_relu, attributes.take_or("alpha", 0.01F)));
}

OpPtr parse_selu(Attributes& attributes) {
  return make_op(
      Unary(Kind::selu, attributes.take_or("alpha", 1.67326319F), attributes.take_or("gamma", 1.05070102F)));
}

OpPtr parse_shrink(Attributes& attributes) {
  return make_op(Unary(Kind::shrink, attributes.take_or("lambd", 0.5F), attributes.take_or("bias", 0.0F)));
}

template <Kind kind>
constexpr auto bare = plain<Unary, kind>;

// In the order of Unary::Kind, which finds its name here. Both forms of Gelu share one entry.
constexpr OpEntry entries[] = {
    {"Abs", bare<Kind::abs>},
    {"Acos", bare<Kind::acos>},
    {"Acosh", bare<Kind::acosh>},
    {"Asin", bare<Kind::asin>},
    {"Asinh", bare<Kind::asinh>},
    {"Atan", bare<Kind::atan>},
    {"Atanh", bare<Kind::atanh>},
    {"BitwiseNot", bare<Kind::bitwise_not>},
    {"Ceil", bare<Kind::ceil>},
    {"Celu", with_alpha_of_one<Kind::celu>},
    {"Cos", bare<Kind::cos>},
    {"Cosh", bare<Kind::cosh>},
    {"Elu", with_alpha_of_one<Kind::elu>},
    {"Erf", bare<Kind::erf>},
    {"Exp", bare<Kind::exp>},
    {"Expm1", bare<Kind::expm1>},
    {"Floor", bare<Kind::floor>},
    {"Gelu", parse_gelu},
    {"HardSigmoid", parse_hard_sigmoid},
    {"HardSwish", bare<Kind::hard_swish>},
    {"IsInf", parse_is_inf},
    {"IsNaN", bare<Kind::is_nan>},
    {"LeakyRelu", parse_leaky_relu},
    {"Log", bare<Kind::log>},
    {"Log1p", bare<Kind::log1p>},
    {"Not", bare<Kind::logical_not>},
    {"Mish", bare<Kind::mish>},
    {"Neg", bare<Kind::neg>},
    {"Reciprocal", bare<Kind::reciprocal>},
    {"Relu", bare<Kind::relu>},
    {"Round", bare<Kind::round>},
    {"Selu", parse_selu},
    {"Shrink", parse_shrink},
    {"Sigmoid", bare<Kind::sigmoid>},
    {"Sign", bare<Kind::sign>},
    {"Swish", with_alpha_of_one<Kind::silu>},
    {"Sin", bare<Kind::sin>},
    {"Sinh", bare<Kind::sinh>},
    {"Softplus", bare<Kind::softplus>},
    {"Softsign", bare<Kind::softsign>},
    {"Sqrt", bare<Kind::sqrt>},
    {"Tan", bare<Kind::tan>},
    {"Tanh", bare<Kind::tanh>},
    {"ThresholdedRelu", with_alpha_of_one<Kind::thresholded_relu>},
    {"Clip", plain<Clip>, 1, 3},
};

}  // namespace

extern constinit const OpTable unary_ops{entries};

std::string_view Unary::name() const {
  return entries[static_cast<size_t>(kind) - (kind >= Kind::gelu_tanh ? 1 : 0)].name;
}

Continuity Unary::continuity() const {
  // These jump, have a pole, or have a domain that ends at a number other than 0.
  // clang-format off
  switch (kind) {
    case Kind::ceil: case Kind::floor: case Kind::round: case Kind::sign: case Kind::shrink:
    case Kind::thresholded_relu: case Kind::is_inf: case Kind::is_nan:
    case Kind::acos: case Kind::acosh: case Kind::asin: case Kind::atanh: case Kind::log1p: case Kind::tan:
      return Continuity::sensitive;
    default:
      return Continuity::continuous;
  }
  // clang-format on
}

void Unary::infer_types(const Inference& node) const {
  const DataType type = common_type(node, 0, allowed_types(kind));
  node.output().type = kind == Kind::is_inf || kind == Kind::is_nan ? DataType::boolean : type;
}

void Unary::infer_shapes(const Inference& node) const {
  node.output().set_shape(node.input(0).shape);
  if (kind != Kind::neg) return;
  const Integers values(node.input(0));
  track(node.output(), [&](size_t i) {
    return values[i].value() == INT64_MIN ? Dim::unknown() : narrowed(values[i] * -1, node.output().type);
  });
}

void Unary::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  if (is_floating(x.type) || kind == Kind::erf || kind == Kind::shrink) {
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
