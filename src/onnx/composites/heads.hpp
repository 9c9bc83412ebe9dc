// Multi-head attention in plain operators, for every operator that stands for it. It is spelled so that the
// rewrites make one DotProductAttention of it, unless its scores are capped or wanted.
#pragma once

#include "onnx/composites/formula_builder.hpp"

namespace plait::onnx {

/// From [batch, steps, heads * size] to [batch, heads, steps, size], and back.
Value* split_heads(const FormulaBuilder& make, Value* x, int64_t heads);
Value* merge_heads(const FormulaBuilder& make, Value* x);

/// The steps of `past`, which may be null, and then those of `x`. It is a new value.
Value* after_past(const FormulaBuilder& make, Value* past, Value* x);

/// The keys that a query may see, by their distance from its own position; all, on a side that has no bound.
struct KeyWindow {
  std::optional<int64_t> before, after;
};

/// float32 [queries, keys]: minus infinity for the keys outside each query's window. The first query stands
/// at key `first`, a list of one size. If that is [batch, 1, 1, 1] instead, the result is [batch, 1, queries,
/// keys]. Null if the window has no bound.
Value* window_bias(const FormulaBuilder& make, Value* queries, Value* keys, Value* first, KeyWindow window);

/// float32 [batch, keys]: `fill` from each sample's end on, and 0 before it.
Value* padding_bias(const FormulaBuilder& make, Value* ends, Value* keys, float fill);

/// The type in which attention over tensors of this type is computed.
inline DataType working_type(DataType type) { return type == DataType::float64 ? type : DataType::float32; }

struct HeadAttention {
  enum class Stage { product, capped, biased, probabilities };

  /// The result, in the queries' type, and then the scores at `wanted`, if it is set.
  Values build(const FormulaBuilder& make) const;

  /// Each [batch, heads, steps, size]. The queries may have several heads for each of the others'.
  Value *queries, *keys, *values;
  Value* bias = nullptr;       ///< broadcasts to [batch, query heads, query steps, key steps]
  bool may_hide_all = false;   ///< the bias may be minus infinity for every key; such a query gives zeros
  std::optional<float> scale;  ///< by default 1 / sqrt(size)
  float cap = 0;
  DataType type = DataType::float32;  ///< in which it computes
  std::optional<Stage> wanted;
};

}  // namespace plait::onnx
