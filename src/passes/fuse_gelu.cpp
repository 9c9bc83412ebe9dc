// GELU, exact and approximated by tanh.
#include <cmath>
#include <numbers>

#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// x * (1 + curve) / 2
Rewrite gelu(std::string_view name, Unary::Kind kind, const Pattern& x, const Pattern& curve) {
  const auto replace = [=](Edit& edit) { return edit.add(Unary(kind), {edit[x]}); };
  return {.name = name, .match = scaled_product(x, 1.0 + curve, 0.5), .replace = replace, .most_flaws = 2};
}

}  // namespace

Rewrites fuse_gelu() {
  constexpr double cubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern x = any();
  const Pattern square_term = either({cubic * pow(x, 2.0), scaled_product(x, x, cubic)});
  const Pattern cube_term = either({cubic * either({pow(x, 3.0), x * x * x}), square_term * x});
  const Pattern argument = either({slope * (x + cube_term), scaled_product(x, 1.0 + square_term, slope)});
  return {gelu("gelu", Unary::Kind::gelu, x, erf(scaled(x, 1 / std::numbers::sqrt2))),
          gelu("gelu by tanh", Unary::Kind::gelu_tanh, x, tanh(argument))};
}

}  // namespace plait::passes
