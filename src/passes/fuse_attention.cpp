// Scaled dot-product attention. The heads' reshapes and transposes stay outside: they cost nothing as views.
#include <cmath>
#include <limits>

#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/attention.hpp"
#include "ops/nn/normalization.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// A value that may be multiplied or divided by a scalar.
struct Scaling {
  Pattern of(const Pattern& x) const { return either({x * factor, x / divisor, x}); }
  double amount(const Match& match) const { return double{match.scalar(factor)} / match.scalar(divisor); }

  Pattern factor = scalar(), divisor = scalar();
};

/// Scores of which a condition may replace some by a constant, as masked_fill does.
struct Selection {
  explicit Selection(const Pattern& x)
      : hiding(op<Where>({condition, fill, x})), showing(op<Where>({condition, x, fill})) {}
  Pattern pattern() const { return either({hiding, showing}); }
  bool is_in(const Match& match) const { return match[hiding] != nullptr || match[showing] != nullptr; }

  /// The same selection from a mask, which may be null for 0.
  Value* apply(Edit& edit, Value* mask) const {
    if (mask == nullptr) mask = edit.constant(scalar_tensor(0.0F));
    return edit[hiding] != nullptr ? edit.add(Where(), {edit[condition], edit[fill], mask})
                                   : edit.add(Where(), {edit[condition], mask, edit[fill]});
  }

  Pattern condition = any(), fill = scalar(), hiding, showing;
};

Pattern matmul(const Pattern& a, const Pattern& b) { return op<MatMul>({a, b}); }

bool is_over_last_axis(const Softmax& softmax, const Fact& scores) {
  return resolve_axis(softmax.axis, scores.rank()) + 1 == scores.rank();
}

}  // namespace

Rewrites fuse_attention() {
  const Pattern q = any(), k = any(), v = any(), mask = any(), by_position = any();
  const Scaling on_q, on_k, on_scores;
  const Pattern scores = on_scores.of(matmul(on_q.of(q), on_k.of(k)));
  const Selection before_mask(scores), after_mask(scores + mask);
  const Pattern selected = either({before_mask.pattern(), scores});
  // T5 adds a bias for the distance between the tokens, and then the mask.
  const Pattern weights =
      op<Softmax>({either({after_mask.pattern(), selected + mask, selected, scores + by_position + mask})});
  const Pattern guarded = op<Where>({op<Unary>(Unary::Kind::is_nan, {weights}), 0.0, weights});

  const auto replace = [=](Edit& edit) -> Value* {
    const auto& softmax = edit.op<Softmax>(weights);
    if (softmax.logarithm) return nullptr;
    if (!edit[weights]->fact.ranked) return edit.decline("the rank of the scores is not known at load");
    if (!is_over_last_axis(softmax, edit[weights]->fact))
      return edit.decline("the softmax is over axis {}, which is not the last", softmax.axis);
    std::vector<Value*> inputs{edit[q], edit[k], edit[v]};
    for (const Value* input : inputs) {
      if (input->fact.type != DataType::float32 || input->fact.rank() < 2)
        return edit.decline("a factor is {}; expected float32 of rank 2 or more", input->fact);
    }
    DotProductAttention attention;
    attention.scale = static_cast<float>(on_q.amount(edit) * on_k.amount(edit) * on_scores.amount(edit));
    attention.nan_to_zero = edit[guarded] != nullptr;
    if (!std::isnormal(attention.scale)) return edit.decline("the scores are scaled by {}", attention.scale);

    Value* bias = edit[mask];
    if (edit[by_position] != nullptr) bias = edit.add(Binary(Binary::Kind::add), {edit[by_position], bias});
    if (before_mask.is_in(edit) || after_mask.is_in(edit)) {
      attention.fill = edit.scalar((before_mask.is_in(edit) ? before_mask : after_mask).fill);
      // The fill has to stand out among the values of the one mask that results.
      if (!(*attention.fill <= (bias != nullptr ? std::numeric_limits<float>::lowest() : -1)))
        return edit.decline("hidden scores become {}; expected {}", *attention.fill,
                            bias != nullptr ? "the lowest float or -inf beside an added mask" : "-1 or less");
      if (after_mask.is_in(edit)) {
        bias = after_mask.apply(edit, bias);
      } else {
        Value* const fills = before_mask.apply(edit, nullptr);
        bias = bias != nullptr ? edit.add(Binary(Binary::Kind::add), {fills, bias}) : fills;
      }
    }
    if (bias != nullptr) inputs.push_back(bias);
    return edit.add(attention, inputs);
  };
  return {{.name = "attention",
           .match = matmul(either({weights, guarded}), v),
           .replace = replace,
           .most_flaws = 3}};
}

}  // namespace plait::passes
