// The operators of the domain com.microsoft that onnxruntime's optimiser leaves in BERT files. Each is
// spelled as an exporter would, so that the same rewrites fuse it.
#include <cmath>
#include <numeric>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/heads.hpp"

namespace plait::onnx {
namespace {

template <bool by_tanh, size_t min_inputs, size_t max_inputs>
Values gelu(NodeBuilder& node) {
  node.require_arity(min_inputs, max_inputs, 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  return {make("Gelu", {make.sum(node.input(0), node.optional_input(1))},
               {{"approximate", by_tanh ? "tanh" : "none"}})};
}

Values quick_gelu(NodeBuilder& node) {
  node.attributes.set("alpha", node.attributes.take_or("alpha", 1.702F));
  node.op_type = "Swish";
  return node.emit();
}

/// `moves_batch` takes the first axis to just before the last; then `swaps` exchanges the last two.
Value* transposed_factor(const FormulaBuilder& make, Value* x, bool swaps, bool moves_batch) {
  if (!swaps && !moves_batch) return x;
  std::vector<int64_t> order(known_rank(x, "a transposed factor", moves_batch ? 3 : 1, max_rank));
  std::iota(order.begin(), order.end(), 0);
  if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swaps && order.size() > 1) std::swap(order.end()[-2], order.back());
  return make.transpose(x, order);
}

Values fused_matmul(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  const FormulaBuilder make(node);
  Attributes& attributes = node.attributes;
  Value* const a = transposed_factor(make, node.input(0), attributes.take_flag("transA"),
                                     attributes.take_flag("transBatchA"));
  Value* const b = transposed_factor(make, node.input(1), attributes.take_flag("transB"),
                                     attributes.take_flag("transBatchB"));
  const float alpha = attributes.take_or("alpha", 1.0F);
  node.require_no_attributes();
  Value* const product = make("MatMul", {a, b});
  return {alpha == 1 ? product : make("Mul", {product, make.number(alpha, a->fact.type)})};
}

constexpr float default_epsilon = 1e-12F;

Values skip_layer_norm(NodeBuilder& node) {
  enum Input : size_t { x, skip, scale, shift, bias };
  node.require_arity(3, 5, 4);
  const float epsilon = node.attributes.take_or("epsilon", default_epsilon);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  // The bias comes first, so that the product before it takes it as its own, and the skip as its residual.
  Value* const sum = make.sum(make.sum(node.input(x), node.optional_input(bias)), node.input(skip));
  Values outputs = make.several(is_wanted(node, 1) || is_wanted(node, 2) ? 3 : 1, "LayerNormalization",
                                {sum, node.input(scale), node.optional_input(shift)}, {{"epsilon", epsilon}});
  outputs.resize(node.output_count, sum);
  return outputs;
}

Values embed_layer_norm(NodeBuilder& node) {
  enum Input : size_t { word_ids, segment_ids, words, positions, segments, scale, shift, mask, position_ids };
  node.require_arity(1, 9, 3);
  const float epsilon = node.attributes.take_or("epsilon", default_epsilon);
  node.attributes.take<int64_t>("mask_index_type");  // only for shape inference
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value *const ids = node.input(word_ids), *places = node.optional_input(position_ids);
  if (places == nullptr) places = make.range(make.size(ids, 1));
  Value* sum =
      make.sum(make("Gather", {node.input(words), ids}), make("Gather", {node.input(positions), places}));
  if (node.optional_input(segment_ids) != nullptr)
    sum = make.sum(sum, make("Gather", {node.input(segments), node.input(segment_ids)}));

  Value* const lengths = node.optional_input(mask) != nullptr
                             ? make("ReduceSum", {node.input(mask), make.size(1)}, {{"keepdims", 0}})
                             : make.cast(make("ConstantOfShape", {make.size(ids, 0)}), DataType::int32);
  Values outputs{
      make("LayerNormalization", {sum, node.input(scale), node.input(shift)}, {{"epsilon", epsilon}}),
      lengths, sum};
  outputs.resize(node.output_count);
  return outputs;
}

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

Value* bias_from_mask(const FormulaBuilder& make, Value* mask, Value* keys, float fill) {
  const size_t rank = known_rank(mask, "the mask", 1, 4);
  require<UnsupportedError>(rank < 4, "a mask of rank 4 is not supported");
  if (rank == 1) return make.unsqueeze(bias_from_bounds(make, mask, keys, fill), {1, 2});
  Value* const is_seen = make("Greater", {mask, make.number(0, mask->fact.type)});
  Value* const bias = make("Where", {is_seen, make.number(0), make.number(fill)});
  return rank == 2 ? make.unsqueeze(bias, {1, 2}) : make.unsqueeze(bias, {1});
}

/// What Attention and MultiHeadAttention do once they have their heads. It takes the last attributes.
Value* attend(NodeBuilder& node, HeadAttention heads, Value* mask, Value* bias) {
  const FormulaBuilder make(node);
  const float fill = node.attributes.take_or("mask_filter_value", -10000.0F);
  if (const float scale = node.attributes.take_or("scale", 0.0F); scale != 0) heads.scale = scale;
  heads.type = working_type(heads.queries->fact.type);
  if (mask != nullptr) heads.bias = bias_from_mask(make, mask, heads.keys, fill);
  heads.may_hide_all = bias != nullptr || (mask != nullptr && std::isinf(fill));
  if (node.attributes.take_flag("unidirectional")) {
    // The queries are the last of the keys, if there are that many.
    Value* const earlier = make("Sub", {make.size(heads.keys, 2), make.size(heads.queries, 2)});
    Value* const first = make("Max", {earlier, make.size(0)});
    heads.bias = make.sum(heads.bias, window_bias(make, heads.queries, heads.keys, first, {.after = 0}));
  }
  node.require_no_attributes();
  heads.bias = make.sum(make.cast(heads.bias, heads.type), make.cast(bias, heads.type));
  return merge_heads(make, heads.build(make)[0]);
}

Values packed_attention(NodeBuilder& node) {
  enum Input : size_t { x, weights, bias, mask, past, score_bias };
  node.require_arity(2, 7, 2);
  const FormulaBuilder make(node);
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"})
    require<UnsupportedError>(!node.attributes.take_flag(name), "{}=1 is not supported", name);
  node.attributes.take<int64_t>("rotary_embedding_dim");
  const int64_t count = take_count(node.attributes, "num_heads");
  const auto widths = node.attributes.take_or<std::vector<int64_t>>("qkv_hidden_sizes", {});

  Value* const projected =
      make.sum(make("MatMul", {node.input(x), node.input(weights)}), node.optional_input(bias));
  Values parts = widths.empty() ? make.several(3, "Split", {projected}, {{"axis", 2}, {"num_outputs", 3}})
                                : make.several(3, "Split", {projected, node.integers(widths)}, {{"axis", 2}});
  for (Value*& part : parts) part = split_heads(make, part, count);
  Values earlier(2);
  if (Value* both = node.optional_input(past)) {
    earlier = make.several(2, "Split", {both, node.integers({1, 1})});
    for (Value*& half : earlier) half = make("Squeeze", {half, make.size(0)});
  }
  const HeadAttention heads{parts[0], after_past(make, earlier[0], parts[1]),
                            after_past(make, earlier[1], parts[2])};
  Values outputs{attend(node, heads, node.optional_input(mask), node.optional_input(score_bias))};
  if (is_wanted(node, 1))
    outputs.push_back(
        make("Concat", {make.unsqueeze(heads.keys, {0}), make.unsqueeze(heads.values, {0})}, {{"axis", 0}}));
  return outputs;
}

Values multi_head_attention(NodeBuilder& node) {
  enum Input : size_t { query, key, value, bias, mask, score_bias, past_key, past_value, past_length, beams };
  node.require_arity(1, 10, 4);
  require<UnsupportedError>(node.optional_input(key) != nullptr && node.optional_input(value) != nullptr,
                            "packed queries, keys and values are not supported");
  require<UnsupportedError>(
      node.optional_input(past_length) == nullptr && node.optional_input(beams) == nullptr,
      "a cache that is shared between past and present is not supported");
  require<UnsupportedError>(!is_wanted(node, 3), "the output 'qk' is not supported");
  const FormulaBuilder make(node);
  const int64_t count = take_count(node.attributes, "num_heads");
  known_rank(node.input(query), "the query", 3, 3);
  Value* const width = make.size(node.input(query), 2);
  const std::array<Value*, 4> borders{make.size(0), width, make.sum(width, width), nullptr};
  const auto heads_of = [&](size_t index) {
    Value* x = node.input(index);
    // Keys and values that come as heads are from a cache, and have had their bias.
    if (known_rank(x, "a key or value", 3, 4) == 4) return x;
    if (Value* biases = node.optional_input(bias))
      x = make.sum(x, make.slice(biases, 0, borders[index], borders[index + 1]));
    return split_heads(make, x, count);
  };
  Value* const past = node.optional_input(past_key);
  const HeadAttention heads{heads_of(query), after_past(make, past, heads_of(key)),
                            after_past(make, node.optional_input(past_value), heads_of(value))};
  Values outputs{attend(node, heads, node.optional_input(mask), node.optional_input(score_bias)), heads.keys,
                 heads.values};
  outputs.resize(node.output_count);
  return outputs;
}

constexpr Composite microsoft_entries[] = {
    {"Attention", packed_attention},
    {"BiasGelu", gelu<false, 2, 2>},
    {"EmbedLayerNormalization", embed_layer_norm},
    {"FastGelu", gelu<true, 1, 2>},
    {"FusedMatMul", fused_matmul},
    {"Gelu", gelu<false, 1, 1>},
    {"MultiHeadAttention", multi_head_attention},
    {"QuickGelu", quick_gelu},
    {"SkipLayerNormalization", skip_layer_norm},
};

}  // namespace

extern constinit const CompositeTable microsoft_composites{microsoft_entries, microsoft_domain};

}  // namespace plait::onnx
