#include "onnx/composites/heads.hpp"

#include <cmath>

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

bool shares_heads(const HeadAttention& heads) {
  const Fact &queries = heads.queries->fact, &keys = heads.keys->fact;
  return !queries.ranked || !keys.ranked || queries.dim(1) != keys.dim(1);
}

Value* over_root(const FormulaBuilder& make, Value* x, Value* size) {
  return make("Div", {x, make("Sqrt", {make.cast(size, x->fact.type)})});
}

/// float32 [batch or 1, 1, queries, keys]: minus infinity for the keys outside each query's window.
Value* window_bias(const FormulaBuilder& make, const HeadAttention& heads) {
  Value* const positions = make.sum(make.unsqueeze(make.range(make.size(heads.queries, 2)), {1}),
                                    make.unsqueeze(heads.starts, {1, 2, 3}));
  Value* const keys = make.range(make.size(heads.keys, 2));
  const auto hide = [&](std::string_view comparison, int64_t distance) {
    Value* const is_hidden = make(comparison, {keys, make.sum(positions, make.size(distance))});
    return make("Where", {is_hidden, make.number(-HUGE_VALF), make.number(0)});
  };
  constexpr int64_t farthest = int64_t{1} << 60;  // beyond any key, and safe to add to a position
  const KeyWindow& window = heads.window;
  return make.sum(window.before ? hide("Less", -std::min(*window.before, farthest)) : nullptr,
                  window.after ? hide("Greater", std::min(*window.after, farthest)) : nullptr);
}

Value* as_one_node(const FormulaBuilder& make, const HeadAttention& heads, bool is_windowed) {
  const auto op = std::make_shared<DotProductAttention>();
  op->shares_heads = shares_heads(heads);
  op->window = heads.window;
  op->cap = heads.cap;
  Value* q = make.cast(heads.queries, heads.type);
  const Dim size = q->fact.ranked ? q->fact.dim(3) : Dim::unknown();
  if (heads.scale) {
    op->scale = *heads.scale;
  } else if (size.is_constant() && !size.is(0)) {
    op->scale = 1 / std::sqrt(static_cast<float>(size.value()));
  } else {
    q = over_root(make, q, make.size(q, 3));
  }
  Value* const y = make(op, {q, make.transpose(make.cast(heads.keys, heads.type), {0, 1, 3, 2}),
                             make.cast(heads.values, heads.type), make.cast(heads.bias, heads.type),
                             is_windowed ? heads.starts : nullptr, heads.ends});
  return make.cast(y, heads.queries->fact.type);
}

Values spelled_out(const FormulaBuilder& make, const HeadAttention& heads) {
  const DataType type = heads.type;
  Value* q = make.cast(heads.queries, type);
  Value* k = make.transpose(make.cast(heads.keys, type), {0, 1, 3, 2});
  Value* v = make.cast(heads.values, type);
  Value* mask = make.cast(heads.bias, type);

  const bool shares = shares_heads(heads);
  Value *count = nullptr, *groups = nullptr;
  if (shares) {
    count = make.size(heads.queries, 1);
    groups = make.size(heads.keys, 1);
    q = grouped(make, q, count, groups);
    k = make.unsqueeze(k, {2});
    v = make.unsqueeze(v, {2});
    if (mask != nullptr) mask = grouped_bias(make, mask, count, groups);
  }
  const auto finished = [&](Value* x, Value* columns) {
    if (shares)
      x = make.reshape(x, {make.size(heads.queries, 0), count, make.size(heads.queries, 2), columns});
    return make.cast(x, heads.queries->fact.type);
  };

  q = heads.scale ? make("Mul", {q, make.number(*heads.scale, type)})
                  : over_root(make, q, make.size(heads.queries, 3));
  std::array<Value*, 4> stages;
  stages[0] = stages[1] = make("MatMul", {q, k});
  if (heads.cap > 0) {
    Value* const bound = make.number(heads.cap, type);
    stages[1] = make("Mul", {make("Tanh", {make("Div", {stages[0], bound})}), bound});
  }
  stages[2] = make.sum(stages[1], mask);
  stages[3] = make("Softmax", {stages[2]});
  Values results{finished(make("MatMul", {stages[3], v}), make.size(heads.values, 3))};
  if (heads.wanted)
    results.push_back(finished(stages[static_cast<size_t>(*heads.wanted)], make.size(heads.keys, 2)));
  return results;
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

Value* padding_bias(const FormulaBuilder& make, Value* ends, Value* keys, float fill) {
  Value* const is_padding = make("GreaterOrEqual", {make.range(make.size(keys, 2)),
                                                    make.unsqueeze(make.cast(ends, DataType::int64), {1})});
  return make("Where", {is_padding, make.number(fill), make.number(0)});
}

Values HeadAttention::build(const FormulaBuilder& make) const {
  const bool is_windowed = window.is_bounded() || ends != nullptr || cap > 0;
  HeadAttention heads = *this;
  if (starts == nullptr) heads.starts = make.size(0);
  Values results;
  if (type == DataType::float32 && !wanted && (is_windowed || shares_heads(heads))) {
    results = {as_one_node(make, heads, is_windowed)};
    if (is_windowed) return results;
  } else {
    if (ends != nullptr) {
      Value* const padding = make.unsqueeze(padding_bias(make, ends, keys, -HUGE_VALF), {1, 2});
      heads.bias = make.sum(make.cast(heads.bias, type), make.cast(padding, type));
    }
    if (window.is_bounded())
      heads.bias = make.sum(make.cast(heads.bias, type), make.cast(window_bias(make, heads), type));
    results = spelled_out(make, heads);
  }
  if (!may_hide_all && ends == nullptr && !window.before) return results;

  // The softmax of a wholly hidden row is NaN. The Expand gives a scalar bias an axis to reduce.
  Value* const largest =
      make("ReduceMax", {make("Expand", {make.cast(heads.bias, type), make.size(1)}), make.size(-1)});
  Value* const sees_nothing = make("Equal", {largest, make.number(-HUGE_VALF, type)});
  Value* const zero = make.number(0, queries->fact.type);
  results[0] = make("Where", {sees_nothing, zero, results[0]});
  if (wanted == Stage::probabilities) results[1] = make("Where", {sees_nothing, zero, results[1]});
  return results;
}

}  // namespace plait::onnx
