#include "backends/gpu/ops/elementwise.hpp"

#include "backends/common/activations.hpp"
#include "backends/common/fused.hpp"
#include "backends/gpu/backend.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/unary.hpp"

namespace plait::gpu {
namespace {

using namespace parameters;
using FusedOp = kernels::Elementwise::Op;

template <class Kind>
std::optional<int> look_up(Kind kind, std::initializer_list<std::pair<Kind, int>> codes) {
  for (const auto& [known, code] : codes) {
    if (known == kind) return code;
  }
  return std::nullopt;
}

int code_of(FusedOp op) {
  // clang-format off
  switch (op) {
    case FusedOp::add: return apply_add;
    case FusedOp::sub: return apply_sub;
    case FusedOp::div: return apply_div;
    case FusedOp::max: return apply_max;
    case FusedOp::min: return apply_min;
    case FusedOp::prelu: return apply_prelu;
    case FusedOp::mul: case FusedOp::multiply_add: break;
  }
  // clang-format on
  return apply_mul;
}

std::optional<Function> from(Source source, std::optional<int> code, parameters::Activation attributes = {}) {
  return code ? std::optional(Function{source, *code, attributes}) : std::nullopt;
}

std::optional<Function> unary_function(const Unary& op, bool of_floats) {
  using enum Unary::Kind;
  if (!of_floats)
    return from(Source::logic,
                look_up(op.kind, {{abs, apply_abs}, {neg, apply_neg}, {logical_not, apply_not}}));
  const parameters::Activation attributes{.alpha = op.alpha, .beta = op.beta};
  if (const auto test = look_up(op.kind, {{is_inf, apply_is_inf}, {is_nan, apply_is_nan}}))
    return from(Source::logic, test, attributes);
  // clang-format off
  return from(Source::math, look_up(op.kind, {
      {log, apply_log}, {sin, apply_sin}, {cos, apply_cos}, {ceil, apply_ceil}, {floor, apply_floor},
      {round, apply_round}, {sign, apply_sign}, {elu, apply_elu}, {celu, apply_celu}, {selu, apply_selu},
      {softplus, apply_softplus}, {softsign, apply_softsign}, {mish, apply_mish},
      {thresholded_relu, apply_thresholded_relu}}), attributes);
  // clang-format on
}

std::optional<Function> binary_function(Binary::Kind kind, bool of_floats) {
  using enum Binary::Kind;
  // clang-format off
  const auto comparison = look_up(kind, {
      {equal, apply_equal}, {less, apply_less}, {less_or_equal, apply_less_or_equal}, {greater, apply_greater},
      {greater_or_equal, apply_greater_or_equal}});
  if (comparison) return from(Source::logic, comparison);
  if (of_floats) return from(Source::math, look_up(kind, {{pow, apply_pow}, {fmod, apply_fmod}}));
  return from(Source::logic, look_up(kind, {
      {add, apply_add}, {sub, apply_sub}, {mul, apply_mul}, {div, apply_div}, {mod, apply_mod}, {fmod, apply_fmod},
      {max, apply_max}, {min, apply_min}, {prelu, apply_prelu}, {logical_and, apply_and}, {logical_or, apply_or},
      {logical_xor, apply_xor}, {bitwise_and, apply_and}, {bitwise_or, apply_or}, {bitwise_xor, apply_xor}}));
  // clang-format on
}

/// The result keeps the layout of the larger operand; of equals, the one that some kernel has chosen.
Place place_output(Lowering& lowering, const Place& a, const Place& b) {
  const Shape shape = lowering.output_shape();
  const Order order = a.broadcast_to(shape).order();
  const bool follows_a =
      !b.address || a.size() > b.size() || (a.size() == b.size() && order != row_major(shape.size()));
  return lowering.output(0, follows_a ? order : b.broadcast_to(shape).order(), Spacing::rows);
}

void emit(Lowering& lowering, const Routine& routine, const Function& function, const Arithmetic& on,
          const std::string* culprit = nullptr) {
  const Elementwise step{routine.walk(on.out, {on.a, on.b, on.c, on.out}), function.code,
                         element_of(on.a.type), element_of(on.out.type), function.activation};
  const std::string_view name = function.source == Source::logic  ? "logic"
                                : function.source == Source::math ? "math"
                                                                  : "elementwise";
  lowering.emit(name, 0,
                routine.step(step, routine.groups_for(step.walk.units), {on.a, on.b, on.c, on.out}, culprit));
}

}  // namespace

parameters::Activation to_parameters(kernels::Activation activation) {
  using enum kernels::Activation::Kind;
  const auto as = [&](int kind) { return parameters::Activation{kind, activation.alpha, activation.beta}; };
  // clang-format off
  switch (activation.kind) {
    case clamp: return as(activate_clamp);
    case leaky_relu: return as(activate_leaky_relu);
    case sigmoid: return as(activate_sigmoid);
    case silu: return as(activate_silu);
    case hard_sigmoid: return as(activate_hard_sigmoid);
    case hard_swish: return as(activate_hard_swish);
    case gelu: return as(activate_gelu);
    case gelu_tanh: return as(activate_gelu_tanh);
    case tanh: return as(activate_tanh);
    case erf: return as(activate_erf);
    case exp: return as(activate_exp);
    case sqrt: return as(activate_sqrt);
    case reciprocal: return as(activate_reciprocal);
    case abs: return as(activate_abs);
    case neg: return as(activate_neg);
    case none: break;
  }
  // clang-format on
  return as(activate_none);
}

bool is_element_type(DataType type) {
  using enum DataType;
  constexpr DataType types[] = {float32, boolean, int8, int16, int32, int64, uint8, uint16, uint32};
  return std::find(std::begin(types), std::end(types), type) != std::end(types);
}

std::optional<Function> function_of(const Node& node) {
  const Op& op = *node.op;
  if (const Fused* fused = fused_with<FusedOp>(node))
    return from(Source::elementwise, code_of(std::get<FusedOp>(fused->core)),
                to_parameters(fused->activation));
  if (op.as<Cast>() != nullptr) return from(Source::logic, apply_first);
  if (op.as<Where>() != nullptr) return from(Source::logic, apply_where);
  if (computes_in_float(node)) {
    if (const auto activation = as_activation(node))
      return from(Source::elementwise, apply_first, to_parameters(*activation));
    if (const auto binary = as_binary(node)) return from(Source::elementwise, code_of(*binary));
  }
  const auto of_floats = [&] { return node.input(0)->fact.type == DataType::float32; };
  if (const auto* unary = op.as<Unary>()) return unary_function(*unary, of_floats());
  const auto* binary = op.as<Binary>();
  if (binary == nullptr || node.input(0)->fact.type != node.input(1)->fact.type) return std::nullopt;
  return binary_function(binary->kind, of_floats());
}

void emit_arithmetic(Lowering& lowering, const Routine& routine, const Arithmetic& step) {
  emit(lowering, routine, {.code = step.code, .activation = to_parameters(step.activation)}, step);
}

KernelPtr compile_elementwise(const Node& node, const Context& context) {
  const auto function = function_of(node);
  if (!function) return nullptr;
  const int code = function->code;
  const bool may_fault =
      function->source == Source::logic && (code == apply_div || code == apply_mod || code == apply_fmod);
  return make_kernel([routine = Routine(context, function->source), function = *function,
                      culprit = may_fault ? node.label() : ""](Lowering& lowering) {
    Arithmetic on{};
    if (function.code == apply_where) {
      on = {.a = lowering.input(1), .b = lowering.input(2), .c = lowering.input(0)};
    } else if (function.code == apply_first) {
      on.a = lowering.input(0);
    } else {
      on = {.a = lowering.input(0), .b = optional_input(lowering, 1), .c = optional_input(lowering, 2)};
    }
    on.out = place_output(lowering, on.a, on.b);
    emit(lowering, routine, function, on, culprit.empty() ? nullptr : &culprit);
    return true;
  });
}

}  // namespace plait::gpu
