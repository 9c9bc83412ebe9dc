#include "backends/common/activations.hpp"

#include <cmath>

#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"

namespace plait {
namespace {

using kernels::Activation;

std::optional<Activation> clip_as_activation(const Node& node) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto low = node.input(1) != nullptr ? node.input(1)->fact.known_float() : -infinity;
  const auto high = node.input(2) != nullptr ? node.input(2)->fact.known_float() : infinity;
  if (!low || !high || std::isnan(*low) || std::isnan(*high)) return std::nullopt;
  return Activation{Activation::Kind::clamp, *low, *high};
}

}  // namespace

bool computes_in_float(const Node& node) {
  return node.input(0) != nullptr && node.input(0)->fact.type == DataType::float32 &&
         node.output()->fact.type == DataType::float32;
}

std::optional<Activation> as_activation(const Node& node) {
  if (node.op->as<Clip>() != nullptr) return clip_as_activation(node);
  const auto* unary = node.op->as<Unary>();
  if (unary == nullptr) return std::nullopt;
  if (unary->kind == Unary::Kind::relu) return Activation::relu();
  using From = Unary::Kind;
  using To = Activation::Kind;
  constexpr std::pair<From, To> kinds[] = {{From::leaky_relu, To::leaky_relu},
                                           {From::sigmoid, To::sigmoid},
                                           {From::silu, To::silu},
                                           {From::hard_sigmoid, To::hard_sigmoid},
                                           {From::hard_swish, To::hard_swish},
                                           {From::gelu, To::gelu},
                                           {From::gelu_tanh, To::gelu_tanh},
                                           {From::tanh, To::tanh},
                                           {From::erf, To::erf},
                                           {From::exp, To::exp},
                                           {From::sqrt, To::sqrt},
                                           {From::reciprocal, To::reciprocal},
                                           {From::abs, To::abs},
                                           {From::neg, To::neg}};
  for (const auto& [from, to] : kinds) {
    if (from == unary->kind) return Activation{to, unary->alpha, unary->beta};
  }
  return std::nullopt;
}

std::optional<kernels::Elementwise::Op> as_binary(const Node& node) {
  const auto* binary = node.op->as<Binary>();
  if (binary == nullptr) return std::nullopt;
  using From = Binary::Kind;
  using To = kernels::Elementwise::Op;
  constexpr std::pair<From, To> kinds[] = {
      {From::add, To::add}, {From::sub, To::sub}, {From::mul, To::mul},    {From::div, To::div},
      {From::max, To::max}, {From::min, To::min}, {From::prelu, To::prelu}};
  for (const auto& [from, to] : kinds) {
    if (from == binary->kind) return to;
  }
  return std::nullopt;
}

}  // namespace plait
