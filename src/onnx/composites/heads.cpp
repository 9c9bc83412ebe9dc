#include "onnx/composites/heads.hpp"

#include <cmath>

#include "graph/constants.hpp"

namespace plait::onnx {
namespace {

/// From [batch, heads, a, b] to [batch, groups, heads / groups, a, b]. Keys and values then broadcast over
/// the queries that share them, and are not copied.
Value* grouped(const FormulaBuilder& make, Value* x, Value* heads, Value* groups) {
  return make.reshape(
      x, {make.size(x, 0), groups, make("Div", {heads, groups}), make.size(x, 2), make.size(x, 3)});
}

Value* grouped_bias(const FormulaBuilder& make, Value* bias, Value* heads, Value* groups) {
  const size_t rank = known_rank(bias, "the mask", 1, 4);
  if (rank < 3) return bias;
  if (rank == 3) bias = make.unsqueeze(bias, {0});
  if (bias->fact.shape[1].is(1)) return make.unsqueeze(bias, {1});
  bias = make("Expand", {bias, make.list({heads, make.size(1), make.size(1)})});
  return grouped(make, bias, heads, groups);
}

}  // namespace

Value* split_heads(const FormulaBuilder& make, Value* x, int64_t heads) {
  const Dim width = x->fact.ranked ? x->fact.dim(2) : Dim::unknown();
  require(!width.is_constant() || width.value() % heads == 0, "a width of {} does not hold {} heads", width,
          heads);
  Value* const size = make("Div", {make.size(x, 2), make.size(heads)});
  return make.transpose(make.reshape(x, {make.size(x, 0), make.size(x, 1), make.size(heads), size}),
                        {0, 2, 1, 3});
}

Value* merge_heads(const FormulaBuilder& make, Value* x) {
  Value* const by_step = make.transpose(x, {0, 2, 1, 3});
  Value* const width = make("Mul", {make.size(x, 1), make.size(x, 3)});
  return make.reshape(by_step, {make.size(x, 0), make.size(x, 2), width});
}

Value* after_past(const FormulaBuilder& make, Value* past, Value* x) {
  return past != nullptr ? make("Concat", {past, x}, {{"axis", 2}}) : make("Identity", {x});
}

Value* window_bias(const FormulaBuilder& make, Value* queries, Value* keys, Value* first, KeyWindow window) {
  Value *const rows = make.size(queries, 2), *const columns = make.size(keys, 2);
  // Hides the keys that lie `distance` or more from the query, on the side that its sign gives.
  const auto hide_from = [&](int64_t distance) {
    Value* const diagonal = make.sum(first, make.size(distance));
    if (first->fact.rank() == 1) {
      Value* const everywhere =
          make("ConstantOfShape", {make.list({rows, columns})}, {{"value", scalar_tensor(-HUGE_VALF)}});
      return make("Trilu", {everywhere, diagonal}, {{"upper", int64_t{distance > 0}}});
    }
    Value* const borders = make.sum(make.unsqueeze(make.range(rows), {1}), diagonal);
    Value* const is_hidden =
        make(distance > 0 ? "GreaterOrEqual" : "LessOrEqual", {make.range(columns), borders});
    return make("Where", {is_hidden, make.number(-HUGE_VALF), make.number(0)});
  };
  constexpr int64_t farthest = int64_t{1} << 60;  // beyond any key, and safe to add to a position
  return make.sum(window.before ? hide_from(-1 - std::min(*window.before, farthest)) : nullptr,
                  window.after ? hide_from(1 + std::min(*window.after, farthest)) : nullptr);
}

Value* padding_bias(const FormulaBuilder& make, Value* ends, Value* keys, float fill) {
  Value* const is_padding = make("GreaterOrEqual", {make.range(make.size(keys, 2)),
                                                    make.unsqueeze(make.cast(ends, DataType::int64), {1})});
  return make("Where", {is_padding, make.number(fill), make.number(0)});
}

Values HeadAttention::build(const FormulaBuilder& make) const {
  Value* q = make.cast(queries, type);
  Value* k = make.transpose(make.cast(keys, type), {0, 1, 3, 2});
  Value* v = make.cast(values, type);
  Value* mask = make.cast(bias, type);

  const bool shares =
      !queries->fact.ranked || !keys->fact.ranked || queries->fact.dim(1) != keys->fact.dim(1);
  Value *heads = nullptr, *groups = nullptr;
  if (shares) {
    heads = make.size(queries, 1);
    groups = make.size(keys, 1);
    q = grouped(make, q, heads, groups);
    k = make.unsqueeze(k, {2});
    v = make.unsqueeze(v, {2});
    if (mask != nullptr) mask = grouped_bias(make, mask, heads, groups);
  }
  const auto finished = [&](Value* x, Value* columns) {
    if (shares) x = make.reshape(x, {make.size(queries, 0), heads, make.size(queries, 2), columns});
    return make.cast(x, queries->fact.type);
  };

  q = scale ? make("Mul", {q, make.number(*scale, type)})
            : make("Div", {q, make("Sqrt", {make.cast(make.size(queries, 3), type)})});
  std::array<Value*, 4> stages;
  stages[0] = stages[1] = make("MatMul", {q, k});
  if (cap > 0) {
    Value* const bound = make.number(cap, type);
    stages[1] = make("Mul", {make("Tanh", {make("Div", {stages[0], bound})}), bound});
  }
  stages[2] = make.sum(stages[1], mask);
  stages[3] = make("Softmax", {stages[2]});
  Values results{finished(make("MatMul", {stages[3], v}), make.size(values, 3))};
  if (wanted) results.push_back(finished(stages[static_cast<size_t>(*wanted)], make.size(keys, 2)));
  if (!may_hide_all) return results;

  // The softmax of a wholly hidden row is NaN. The Expand gives a scalar bias an axis to reduce.
  Value* const largest =
      make("ReduceMax", {make("Expand", {make.cast(bias, type), make.size(1)}), make.size(-1)});
  Value* const sees_nothing = make("Equal", {largest, make.number(-HUGE_VALF, type)});
  Value* const zero = make.number(0, queries->fact.type);
  results[0] = make("Where", {sees_nothing, zero, results[0]});
  if (wanted == Stage::probabilities) results[1] = make("Where", {sees_nothing, zero, results[1]});
  return results;
}

}  // namespace plait::onnx
