#include "onnx/composites/heads.hpp"

#include <cmath>

#include "graph/constants.hpp"

namespace plait::onnx {
namespace {

/// From [batch, heads, a, b] to [batch, groups, heads / groups, a, b]. Keys and values then broadcast over
/// the queries that share them, and are not copied.
Value* grouped(const Speller& spell, Value* x, Value* heads, Value* groups) {
  return spell.reshape(
      x, {spell.size(x, 0), groups, spell("Div", {heads, groups}), spell.size(x, 2), spell.size(x, 3)});
}

Value* grouped_bias(const Speller& spell, Value* bias, Value* heads, Value* groups) {
  const size_t rank = known_rank(bias, "the mask", 1, 4);
  if (rank < 3) return bias;
  if (rank == 3) bias = spell.unsqueeze(bias, {0});
  if (bias->fact.shape[1].is(1)) return spell.unsqueeze(bias, {1});
  bias = spell("Expand", {bias, spell.list({heads, spell.size(1), spell.size(1)})});
  return grouped(spell, bias, heads, groups);
}

}  // namespace

Value* split_heads(const Speller& spell, Value* x, int64_t heads) {
  const Dim width = x->fact.ranked ? x->fact.dim(2) : Dim::unknown();
  require(!width.is_constant() || width.value() % heads == 0, "a width of {} does not hold {} heads", width,
          heads);
  Value* const size = spell("Div", {spell.size(x, 2), spell.size(heads)});
  return spell.transpose(spell.reshape(x, {spell.size(x, 0), spell.size(x, 1), spell.size(heads), size}),
                         {0, 2, 1, 3});
}

Value* merge_heads(const Speller& spell, Value* x) {
  Value* const by_step = spell.transpose(x, {0, 2, 1, 3});
  Value* const width = spell("Mul", {spell.size(x, 1), spell.size(x, 3)});
  return spell.reshape(by_step, {spell.size(x, 0), spell.size(x, 2), width});
}

Value* after_past(const Speller& spell, Value* past, Value* x) {
  return past != nullptr ? spell("Concat", {past, x}, {{"axis", 2}}) : spell("Identity", {x});
}

Value* window_bias(const Speller& spell, Value* queries, Value* keys, Value* first, KeyWindow window) {
  Value *const rows = spell.size(queries, 2), *const columns = spell.size(keys, 2);
  // Hides the keys that lie `distance` or more from the query, on the side that its sign gives.
  const auto hide_from = [&](int64_t distance) {
    Value* const diagonal = spell.sum(first, spell.size(distance));
    if (first->fact.rank() == 1) {
      Value* const everywhere =
          spell("ConstantOfShape", {spell.list({rows, columns})}, {{"value", scalar_tensor(-HUGE_VALF)}});
      return spell("Trilu", {everywhere, diagonal}, {{"upper", int64_t{distance > 0}}});
    }
    Value* const borders = spell.sum(spell.unsqueeze(spell.range(rows), {1}), diagonal);
    Value* const is_hidden =
        spell(distance > 0 ? "GreaterOrEqual" : "LessOrEqual", {spell.range(columns), borders});
    return spell("Where", {is_hidden, spell.number(-HUGE_VALF), spell.number(0)});
  };
  constexpr int64_t farthest = int64_t{1} << 60;  // beyond any key, and safe to add to a position
  return spell.sum(window.before ? hide_from(-1 - std::min(*window.before, farthest)) : nullptr,
                   window.after ? hide_from(1 + std::min(*window.after, farthest)) : nullptr);
}

Value* padding_bias(const Speller& spell, Value* ends, Value* keys, float fill) {
  Value* const is_padding =
      spell("GreaterOrEqual",
            {spell.range(spell.size(keys, 2)), spell.unsqueeze(spell.cast(ends, DataType::int64), {1})});
  return spell("Where", {is_padding, spell.number(fill), spell.number(0)});
}

Values HeadAttention::build(const Speller& spell) const {
  Value* q = spell.cast(queries, type);
  Value* k = spell.transpose(spell.cast(keys, type), {0, 1, 3, 2});
  Value* v = spell.cast(values, type);
  Value* mask = spell.cast(bias, type);

  const bool shares =
      !queries->fact.ranked || !keys->fact.ranked || queries->fact.dim(1) != keys->fact.dim(1);
  Value *heads = nullptr, *groups = nullptr;
  if (shares) {
    heads = spell.size(queries, 1);
    groups = spell.size(keys, 1);
    q = grouped(spell, q, heads, groups);
    k = spell.unsqueeze(k, {2});
    v = spell.unsqueeze(v, {2});
    if (mask != nullptr) mask = grouped_bias(spell, mask, heads, groups);
  }
  const auto finished = [&](Value* x, Value* columns) {
    if (shares) x = spell.reshape(x, {spell.size(queries, 0), heads, spell.size(queries, 2), columns});
    return spell.cast(x, queries->fact.type);
  };

  q = scale ? spell("Mul", {q, spell.number(*scale, type)})
            : spell("Div", {q, spell("Sqrt", {spell.cast(spell.size(queries, 3), type)})});
  std::array<Value*, 4> stages;
  stages[0] = stages[1] = spell("MatMul", {q, k});
  if (cap > 0) {
    Value* const bound = spell.number(cap, type);
    stages[1] = spell("Mul", {spell("Tanh", {spell("Div", {stages[0], bound})}), bound});
  }
  stages[2] = spell.sum(stages[1], mask);
  stages[3] = spell("Softmax", {stages[2]});
  Values results{finished(spell("MatMul", {stages[3], v}), spell.size(values, 3))};
  if (wanted) results.push_back(finished(stages[static_cast<size_t>(*wanted)], spell.size(keys, 2)));
  if (!may_hide_all) return results;

  // The softmax of a wholly hidden row is NaN. The Expand gives a scalar bias an axis to reduce.
  Value* const largest =
      spell("ReduceMax", {spell("Expand", {spell.cast(bias, type), spell.size(1)}), spell.size(-1)});
  Value* const sees_nothing = spell("Equal", {largest, spell.number(-HUGE_VALF, type)});
  Value* const zero = spell.number(0, queries->fact.type);
  results[0] = spell("Where", {sees_nothing, zero, results[0]});
  if (wanted == Stage::probabilities) results[1] = spell("Where", {sees_nothing, zero, results[1]});
  return results;
}

}  // namespace plait::onnx
