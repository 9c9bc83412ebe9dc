// Scaled dot-product attention. The heads' reshapes and transposes stay outside: they cost nothing as views.
#include <cmath>

#include "ops/attention.hpp"
#include "ops/binary.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// A value that may be multiplied or divided by a scalar.
struct Scaling {
  Pattern of(const Pattern& x) const { return either({x * factor, x / divisor, x}); }
  double amount(const Match& match) const { return double{match.scalar(factor)} / match.scalar(divisor); }

  Pattern factor = scalar(), divisor = scalar();
};

Pattern matmul(const Pattern& a, const Pattern& b) { return op<MatMul>({a, b}); }

bool is_over_last_axis(const Softmax& softmax, const Fact& scores) {
  return scores.ranked && resolve_axis(softmax.axis, scores.rank()) + 1 == scores.rank();
}

}  // namespace

Rewrites fuse_attention() {
  const Pattern q = any(), k = any(), v = any(), mask = any();
  const Scaling on_q, on_k, on_scores;
  const Pattern scores = on_scores.of(matmul(on_q.of(q), on_k.of(k)));
  const Pattern weights = op<Softmax>({either({scores + mask, scores})});
  const Pattern guarded = op<Where>({op<Unary>(Unary::Kind::is_nan, {weights}), 0.0, weights});

  const auto replace = [=](Edit& edit) -> Value* {
    const auto& softmax = edit.op<Softmax>(weights);
    if (softmax.logarithm || !is_over_last_axis(softmax, edit[weights]->fact)) return nullptr;
    std::vector<Value*> inputs{edit[q], edit[k], edit[v]};
    for (const Value* input : inputs) {
      if (input->fact.type != DataType::float32 || input->fact.rank() < 2) return nullptr;
    }
    if (edit[mask] != nullptr) inputs.push_back(edit[mask]);
    DotProductAttention attention;
    attention.scale = static_cast<float>(on_q.amount(edit) * on_k.amount(edit) * on_scores.amount(edit));
    attention.nan_to_zero = edit[guarded] != nullptr;
    return std::isnormal(attention.scale) ? edit.add(attention, inputs) : nullptr;
  };
  return {{matmul(either({weights, guarded}), v), replace}};
}

}  // namespace plait::passes
