// SiLU, and the same with a factor inside, which CLIP calls quick GELU.
#include "passes/rewrites.hpp"

namespace plait::passes {

Rewrites fuse_silu() {
  const Pattern x = any(), factor = scalar();
  const auto replace = [=](Edit& edit) -> Value* {
    if (edit.result().type != DataType::float32)
      return edit.decline("it computes in {}, not float32", edit.result().type);
    return edit.add(Unary(Unary::Kind::silu, edit.scalar(factor)), {edit[x]});
  };
  return {{"silu", x * sigmoid(either({x, factor * x})), replace}};
}

}  // namespace plait::passes
