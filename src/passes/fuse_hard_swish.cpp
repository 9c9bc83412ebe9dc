// Hard-swish, from HardSigmoid or from ReLU6.
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

bool is_swish_gate(const Op& op) {
  const auto* const unary = op.as<Unary>();
  return unary != nullptr && unary->kind == Unary::Kind::hard_sigmoid && is_close(unary->alpha, 1.0 / 6) &&
         is_close(unary->beta, 0.5);
}

}  // namespace

Rewrites fuse_hard_swish() {
  const Pattern x = any();
  const Pattern relu6 = op<Clip>({x + 3.0, 0.0, 6.0});
  const auto replace = [=](Edit& edit) -> Value* {
    if (edit.result().type != DataType::float32)
      return edit.decline("it computes in {}, not float32", edit.result().type);
    return edit.add(Unary(Unary::Kind::hard_swish), {edit[x]});
  };
  return {{"hard swish", either({x * operation(is_swish_gate, {x}), scaled_product(x, relu6, 1.0 / 6)}),
           replace}};
}

}  // namespace plait::passes
