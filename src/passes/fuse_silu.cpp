// SiLU, and the same with a factor inside, which CLIP calls quick GELU.
#include "passes/rewrites.hpp"

namespace plait::passes {

Rewrites fuse_silu() {
  const Pattern x = any(), factor = scalar();
  const auto replace = [=](Edit& edit) -> Value* {
    if (edit.result().type != DataType::float32) return nullptr;
    return edit.add(Unary(Unary::Kind::silu, edit.scalar(factor)), {edit[x]});
  };
  return {{x * sigmoid(either({x, factor * x})), replace}};
}

}  // namespace plait::passes
