// Multi-head attention, for every operator that stands for it. With a window, a cap or shared heads it is a
// DotProductAttention from the start. Otherwise it is spelled in plain operators, of which the rewrites make
// one. It stays spelled out if it is in float64, or if its scores are wanted.
#pragma once

#include "onnx/composites/formula_builder.hpp"
#include "ops/nn/attention.hpp"

namespace plait::onnx {

/// From [batch, steps, heads * size] to [batch, heads, steps, size], and back.
Value* split_heads(const FormulaBuilder& make, Value* x, int64_t heads);
Value* merge_heads(const FormulaBuilder& make, Value* x);

/// The steps of `past`, which may be null, and then those of `x`. It is a new value.
Value* after_past(const FormulaBuilder& make, Value* past, Value* x);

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
  KeyWindow window;
  Value* starts =
      nullptr;  ///< int64 [batch or 1]: where the first query stands among the keys; by default at 0
  Value* ends = nullptr;  ///< int64 [batch or 1]: the keys from there on are hidden
};

}  // namespace plait::onnx
