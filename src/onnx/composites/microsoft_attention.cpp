// The attention operators of the domain com.microsoft that onnxruntime's optimiser leaves in BERT, GPT-2, T5
// and Whisper files.
#include <cmath>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/heads.hpp"
#include "onnx/composites/microsoft_cache.hpp"
#include "ops/nn/rotary_by_angles.hpp"

namespace plait::onnx {
namespace {

/// The list has each sample's end, and may go on with each sample's start.
Value* bias_from_bounds(const FormulaBuilder& make, Value* bounds, Value* keys, float fill) {
  Value* const batch = make.size(keys, 0);
  Value* const lacks_starts = make.cast(make("Equal", {make.size(bounds, 0), batch}), DataType::int64);
  Value* const pads = make.list({make.size(0), make("Mul", {lacks_starts, batch})});
  Value* const both = make.reshape(make("Pad", {bounds, pads}), {make.size(2), batch});
  const auto row = [&](int64_t index) {
    return make.reshape(make("Gather", {both, make.size(index)}), {batch});
  };
  Value* const starts = make.unsqueeze(make.cast(row(1), DataType::int64), {1});
  Value* const is_early = make("Less", {make.range(make.size(keys, 2)), starts});
  return make("Where", {is_early, make.number(fill), padding_bias(make, row(0), keys, fill)});
}

Value* bias_from_mask(const FormulaBuilder& make, Value* mask, const HeadAttention& heads, float fill) {
  const size_t rank = known_rank(mask, "the mask", 1, 4);
  if (rank == 1) return make.unsqueeze(bias_from_bounds(make, mask, heads.keys, fill), {1, 2});
  if (rank == 4) {
    // Megatron's mask is made for the longest sequence.
    Value *const total = make.size(heads.keys, 2), *const steps = make.size(heads.queries, 2);
    mask = make.slice(make.slice(mask, 2, heads.starts, total), 3, make.size(0), total);
    mask = make.reshape(mask, {make.size(mask, 0), make.size(1), steps, total});
  }
  Value* const is_seen = make("Greater", {mask, make.number(0, mask->fact.type)});
  Value* const bias = make("Where", {is_seen, make.number(0), make.number(fill)});
  return rank == 4 ? bias : rank == 2 ? make.unsqueeze(bias, {1, 2}) : make.unsqueeze(bias, {1});
}

/// The queries are the last of the keys, if there are that many.
Value* keys_before_queries(const FormulaBuilder& make, const HeadAttention& heads) {
  return make("Max", {make("Sub", {make.size(heads.keys, 2), make.size(heads.queries, 2)}), make.size(0)});
}

/// What Attention and MultiHeadAttention do once they have their heads. It takes the last attributes, and
/// gives what HeadAttention::build does, with the heads of the result merged.
Values attend(NodeBuilder& node, HeadAttention heads, Value* mask, Value* bias) {
  const FormulaBuilder make(node);
  const float fill = node.attributes.take_or("mask_filter_value", -10000.0F);
  if (const float scale = node.attributes.take_or("scale", 0.0F); scale != 0) heads.scale = scale;
  if (node.attributes.take_flag("unidirectional")) heads.window.after = 0;
  node.require_no_attributes();
  heads.type = working_type(heads.queries->fact.type);
  heads.starts = keys_before_queries(make, heads);
  if (mask != nullptr) heads.bias = bias_from_mask(make, mask, heads, fill);
  heads.may_hide_all = bias != nullptr || (mask != nullptr && std::isinf(fill));
  heads.bias = make.sum(make.cast(heads.bias, heads.type), make.cast(bias, heads.type));
  Values results = heads.build(make);
  results[0] = merge_heads(make, results[0]);
  return results;
}

/// GPT-NeoX's rotation of the first `turned` elements of each head, for the steps from `first` on.
Value* turned_from(const FormulaBuilder& make, Value* x, Value* first, Value* turned) {
  const auto real = [&](Value* integers) { return make.cast(integers, DataType::float32); };
  Value* const pairs = make("Div", {turned, make.size(2)});
  Value* const periods =
      make("Pow", {make.number(10000), make("Div", {real(make.range(pairs)), real(pairs)})});
  Value* const positions = make.unsqueeze(make.sum(make.range(make.size(x, 2)), first), {1});
  Value* const angles = make("Div", {real(positions), periods});
  return make(std::make_shared<RotaryByAngles>(), {x, make.cast(make("Cos", {angles}), x->fact.type),
                                                   make.cast(make("Sin", {angles}), x->fact.type)});
}

/// From the queries, keys and values side by side. The node's later inputs are those of Attention.
Values attend_projected(NodeBuilder& node, Value* projected) {
  enum Input : size_t { mask = 3, past, score_bias, past_length };
  const FormulaBuilder make(node);
  const int64_t count = take_count(node.attributes, "num_heads");
  const auto widths = node.attributes.take_or<std::vector<int64_t>>("qkv_hidden_sizes", {});
  const auto turned = node.attributes.take_or<int64_t>("rotary_embedding_dim", 0);
  require(turned >= 0 && turned % 2 == 0, "attribute 'rotary_embedding_dim' is {}; expected an even size",
          turned);

  Values parts = widths.empty() ? make.several(3, "Split", {projected}, {{"axis", 2}, {"num_outputs", 3}})
                                : make.several(3, "Split", {projected, node.integers(widths)}, {{"axis", 2}});
  for (Value*& part : parts) part = split_heads(make, part, count);
  Values earlier(2);
  KeyCache cache;
  const bool has_fixed_capacity = node.attributes.take_flag("past_present_share_buffer");
  if (Value* both = node.optional_input(past)) {
    earlier = make.several(2, "Split", {both, node.integers({1, 1})});
    for (Value*& half : earlier) half = make("Squeeze", {half, make.size(0)});
    if (has_fixed_capacity) cache.length = node.input(past_length);
  }
  if (node.attributes.take_flag("do_rotary")) {
    Value* first = earlier[0] != nullptr ? make.size(earlier[0], 2) : nullptr;
    if (cache.length != nullptr)
      first = make.reshape(make.cast(cache.length, DataType::int64), {make.size(1)});
    for (const size_t i : {0, 1})
      parts[i] = turned_from(make, parts[i], first, turned > 0 ? make.size(turned) : make.size(parts[i], 3));
  }
  const auto keys = cache.append(make, earlier[0], parts[1]),
             values = cache.append(make, earlier[1], parts[2]);
  Values outputs = attend(node, {parts[0], keys.seen, values.seen}, node.optional_input(mask),
                          node.optional_input(score_bias));
  if (is_wanted(node, 1))
    outputs.push_back(make("Concat", {make.unsqueeze(keys.present, {0}), make.unsqueeze(values.present, {0})},
                           {{"axis", 0}}));
  return outputs;
}

Values packed_attention(NodeBuilder& node) {
  enum Input : size_t { x, weights, bias };
  node.require_arity(2, 7, 2);
  const FormulaBuilder make(node);
  return attend_projected(
      node, make.sum(make("MatMul", {node.input(x), node.input(weights)}), node.optional_input(bias)));
}

Values quantized_attention(NodeBuilder& node) {
  enum Input : size_t { x, weights, bias, x_scale, weight_scale, mask, x_zero, weight_zero, past };
  node.require_arity(5, 9, 2);
  const FormulaBuilder make(node);
  Value* const sums = make("MatMulInteger", {node.input(x), node.input(weights), node.optional_input(x_zero),
                                             node.optional_input(weight_zero)});
  Value* const scale = make("Mul", {node.input(x_scale), node.input(weight_scale)});
  Value* const projected =
      make.sum(make("Mul", {make.cast(sums, scale->fact.type), scale}), node.input(bias));
  node.inputs = {nullptr, nullptr, nullptr, node.optional_input(mask), node.optional_input(past)};
  return attend_projected(node, projected);
}

/// From [batch, steps, heads, count, size] to so many of [batch, steps, heads * size].
Values unpacked(const FormulaBuilder& make, Value* x, int64_t heads, int64_t count) {
  known_rank(x, "a packed input", 5, 5);
  require(may_equal(x->fact.shape[2], heads) && may_equal(x->fact.shape[3], count),
          "a packed input has shape {}; expected {} heads of {} parts", x->fact.shape, heads, count);
  Values parts = make.several(count, "Split", {x, make.list(Values(count, make.size(1)))}, {{"axis", 3}});
  Value* const width = make("Mul", {make.size(heads), make.size(x, 4)});
  for (Value*& part : parts) part = make.reshape(part, {make.size(x, 0), make.size(x, 1), width});
  return parts;
}

Values multi_head_attention(NodeBuilder& node) {
  enum Input : size_t { query, key, value, bias, mask, score_bias, past_key, past_value, past_length, beams };
  node.require_arity(1, 10, 4);
  const FormulaBuilder make(node);
  const int64_t count = take_count(node.attributes, "num_heads");
  Values parts{node.input(query)};
  if (node.optional_input(value) != nullptr) {
    parts.insert(parts.end(), {node.input(key), node.input(value)});
  } else if (node.optional_input(key) != nullptr) {
    const Values pair = unpacked(make, node.input(key), count, 2);
    parts.insert(parts.end(), pair.begin(), pair.end());
  } else {
    parts = unpacked(make, node.input(query), count, 3);
  }
  known_rank(parts[query], "the query", 3, 3);
  Value* const width = make.size(parts[query], 2);
  const std::array<Value*, 4> borders{make.size(0), width, make.sum(width, width), nullptr};
  for (const size_t index : {query, key, value}) {
    Value*& x = parts[index];
    // Keys and values that come as heads are from a cache, and have had their bias.
    if (known_rank(x, "a key or value", 3, 4) == 4) continue;
    if (Value* biases = node.optional_input(bias))
      x = make.sum(x, make.slice(biases, 0, borders[index], borders[index + 1]));
    x = split_heads(make, x, count);
  }
  const KeyCache cache{node.optional_input(past_length), node.optional_input(beams)};
  require(cache.beams == nullptr || cache.length != nullptr,
          "it has cache_indirection without past_sequence_length");
  const auto keys = cache.append(make, node.optional_input(past_key), parts[key]),
             values = cache.append(make, node.optional_input(past_value), parts[value]);
  HeadAttention heads{parts[query], keys.seen, values.seen};
  if (is_wanted(node, 3)) heads.wanted = HeadAttention::Stage::biased;
  const Values results = attend(node, heads, node.optional_input(mask), node.optional_input(score_bias));
  Values outputs{results[0], keys.present, values.present};
  // onnxruntime gives a later key the lowest finite score.
  if (heads.wanted) {
    Value* const lowest = make.number(std::numeric_limits<float>::lowest(), results[1]->fact.type);
    outputs.push_back(make("Max", {results[1], lowest}));
  }
  outputs.resize(node.output_count);
  return outputs;
}

constexpr Composite attention_entries[] = {
    {"Attention", packed_attention},
    {"MultiHeadAttention", multi_head_attention},
    {"QAttention", quantized_attention},
};

}  // namespace

extern constinit const CompositeTable microsoft_attention_composites{attention_entries, microsoft_domain};

}  // namespace plait::onnx
