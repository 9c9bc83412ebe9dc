// The operators that onnxruntime's tools leave in language models, other than those on quantised weights.
#include <cmath>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/heads.hpp"
#include "ops/nn/cached_attention.hpp"
#include "ops/nn/rotary.hpp"

namespace plait::onnx {
namespace {

void refuse_output(const NodeBuilder& node, size_t index, std::string_view name) {
  require<UnsupportedError>(!is_wanted(node, index), "the output '{}' is not supported", name);
}

Values simplified_layer_norm(NodeBuilder& node) {
  node.require_arity(2, 2, 2);
  refuse_output(node, 1, "inv_std_var");
  node.op_type = "RMSNormalization";
  node.output_count = 1;
  return node.emit();
}

Values skip_simplified_layer_norm(NodeBuilder& node) {
  enum Input : size_t { x, skip, scale, bias };
  node.require_arity(3, 4, 4);
  refuse_output(node, 1, "mean");
  refuse_output(node, 2, "inv_std_var");
  const float epsilon = node.attributes.take_or("epsilon", 1e-12F);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const sum = make.sum(make.sum(node.input(x), node.optional_input(bias)), node.input(skip));
  Values outputs(node.output_count, sum);
  outputs[0] = make("RMSNormalization", {sum, node.input(scale)}, {{"epsilon", epsilon}});
  return outputs;
}

/// From [batch, steps, heads * size] to [batch, steps, heads, size].
Value* with_heads(const FormulaBuilder& make, Value* x, Value* heads) {
  known_rank(x, "a query, key or value", 3, 3);
  return make.reshape(x, {make.size(x, 0), make.size(x, 1), heads, make("Div", {make.size(x, 2), heads})});
}

Values positioned_rotary(NodeBuilder& node) {
  enum Input : size_t { x, positions, cosines, sines };
  node.require_arity(4, 4, 1);
  const FormulaBuilder make(node);
  Attributes& attributes = node.attributes;
  Rotary op;
  op.interleaved = attributes.take_flag("interleaved");
  const auto heads = attributes.take_or<int64_t>("num_heads", 0),
             turned = attributes.take_or<int64_t>("rotary_embedding_dim", 0);
  require<UnsupportedError>(!attributes.take_flag("is_packed_batching"),
                            "is_packed_batching=1 is not supported");
  require<UnsupportedError>(attributes.take_or("scale", 1.0F) == 1, "a scale other than 1 is not supported");
  node.require_no_attributes();
  known_rank(node.input(cosines), "the table of cosines", 2, 2);
  const Dim pairs = node.input(cosines)->fact.shape[1];
  require(heads >= 0 && (turned == 0 || (turned % 2 == 0 && may_equal(pairs, turned / 2))),
          "it turns {} elements of {} heads, but its tables have angles for {} pairs", turned, heads, pairs);

  const auto turn = [&](Value* input) {
    return node.add(std::make_shared<Rotary>(op),
                    {input, node.input(cosines), node.input(sines), node.input(positions)});
  };
  Value* const input = node.input(x);
  if (known_rank(input, "the input", 3, 4) == 4)
    return {make.transpose(turn(make.transpose(input, {0, 2, 1, 3})), {0, 2, 1, 3})};
  // Unless only a part of each head turns, the tables tell a head's size.
  require(turned == 0 || heads > 0, "it has 'rotary_embedding_dim' without 'num_heads'");
  Value* const count = turned > 0
                           ? make.size(heads)
                           : make("Div", {make.size(input, 2),
                                          make("Mul", {make.size(node.input(cosines), 1), make.size(2)})});
  return {make.reshape_like(turn(with_heads(make, input, count)), input)};
}

CachedAttention take_cached_attention(Attributes& attributes) {
  CachedAttention op;
  op.scale = attributes.take_or("scale", op.scale);
  op.cap = attributes.take_or("softcap", op.cap);
  op.is_causal = attributes.take_flag("causal", true);
  op.window = attributes.take_or<int64_t>("local_window_size", -1);
  require(op.window == -1 || (op.window > 0 && op.is_causal),
          "attribute 'local_window_size' is {}; expected -1, or for causal attention 1 or more", op.window);
  for (const std::string_view name : {"k_quant_type", "v_quant_type"})
    require<UnsupportedError>(attributes.take_or<std::string>(name, "NONE") == "NONE",
                              "a quantised cache is not supported");
  op.evicts = attributes.take_flag("sliding_window_cache");
  require(!op.evicts || op.window > 0, "it has 'sliding_window_cache' without 'local_window_size'");
  attributes.take<int64_t>("kv_cache_bit_width");  // it concerns only a quantised cache
  return op;
}

/// The scores of a CachedAttention with these inputs, or their softmax, and 0 for a hidden key. The kernel
/// never holds them all, so they are computed a second time.
Value* scores_of(const FormulaBuilder& make, const CachedAttention& op, const Values& inputs, Value* cache,
                 bool as_weights) {
  require<UnsupportedError>(!op.evicts,
                            "the output 'output_qk' is not supported with sliding_window_cache=1");
  const auto integers = [&](size_t index) {
    return make.reshape(make.cast(inputs[index], DataType::int64), {make.size(-1)});
  };
  Value* const total = integers(CachedAttention::length);
  Value* const keys = make.slice(cache, 2, make.size(0), total);
  HeadAttention heads{make.transpose(inputs[CachedAttention::queries], {0, 2, 1, 3}), keys, keys,
                      inputs[CachedAttention::bias]};
  if (op.scale != 0) heads.scale = op.scale;
  heads.cap = op.cap;
  heads.wanted = HeadAttention::Stage::biased;
  heads.ends = make.sum(integers(CachedAttention::lasts), make.size(1));
  Value* const steps = make.size(heads.queries, 2);
  heads.starts = make("Max", {make("Sub", {heads.ends, steps}), make.size(0)});
  if (op.is_causal) heads.window.after = 0;
  if (op.window > 0) heads.window.before = op.window - 1;
  Value* const scores = heads.build(make)[1];
  const DataType type = scores->fact.type;
  if (!as_weights)
    return make("Where",
                {make("Equal", {scores, make.number(-HUGE_VALF, type)}), make.number(0, type), scores});

  // Without sinks, the lowest float stands in for them. It takes all the weight of a query that sees nothing.
  Value* sinks = make.cast(inputs[CachedAttention::sinks], DataType::float32);
  sinks =
      sinks != nullptr ? make.unsqueeze(sinks, {1, 2}) : make.number(std::numeric_limits<float>::lowest());
  Value* const column =
      make("Expand", {sinks, make.list({make("Shape", {scores}, {{"end", 3}}), make.size(1)})});
  Value* const weights =
      make("Softmax", {make("Concat", {make.cast(scores, DataType::float32), column}, {{"axis", 3}})});
  return make.cast(make.slice(weights, 3, make.size(0), total), type);
}

Values group_query_attention(NodeBuilder& node) {
  enum Input : size_t {
    query,
    key,
    value,
    past_key,
    past_value,
    lasts,
    length,
    cosines,
    sines,
    positions,
    bias,
    sinks,
    key_scale,
    value_scale,
    query_norm,
    key_norm,
    query_lengths
  };
  node.require_arity(1, query_lengths + 1, 4);
  for (const auto& [index, name] :
       {std::pair{key_scale, "k_scale"}, {value_scale, "v_scale"}, {query_lengths, "query_seqlens"}})
    require<UnsupportedError>(node.optional_input(index) == nullptr, "the input '{}' is not supported", name);
  const FormulaBuilder make(node);
  const int64_t heads = take_count(node.attributes, "num_heads"),
                shared = take_count(node.attributes, "kv_num_heads");
  require(heads <= INT32_MAX && heads % shared == 0, "{} heads of queries cannot share {} heads of keys",
          heads, shared);
  const auto op = std::make_shared<CachedAttention>(take_cached_attention(node.attributes));
  const bool turns = node.attributes.take_flag("do_rotary");
  Rotary rotary;
  rotary.interleaved = node.attributes.take_flag("rotary_interleaved");
  Value* sink_scores = node.optional_input(sinks);
  if (node.attributes.take_or<int64_t>("smooth_softmax", 0) == 1 && sink_scores == nullptr)
    sink_scores = make("Expand", {make.number(0, node.input(query)->fact.type), make.size(heads)});
  const auto shown = node.attributes.take_or<int64_t>("qk_output", 0);
  require(!is_wanted(node, 3) || shown == 1 || shown == 2,
          "attribute 'qk_output' is {}; expected 1 or 2 for the output 'output_qk'", shown);
  const float epsilon = node.attributes.take_or("qk_norm_epsilon", 1e-6F);
  const std::array epsilons{node.attributes.take_or("q_norm_epsilon", epsilon),
                            node.attributes.take_or("k_norm_epsilon", epsilon)};
  node.require_no_attributes();

  Values parts;
  if (node.optional_input(key) == nullptr && node.optional_input(value) == nullptr) {
    Value* const packed = with_heads(make, node.input(query), make.size(heads + 2 * shared));
    parts = make.several(3, "Split", {packed, node.integers({heads, shared, shared})}, {{"axis", 2}});
  } else {
    for (const size_t index : {query, key, value})
      parts.push_back(with_heads(make, node.input(index), make.size(index == query ? heads : shared)));
  }
  const bool normalises =
      node.optional_input(query_norm) != nullptr || node.optional_input(key_norm) != nullptr;
  for (size_t index = query; normalises && index <= key; ++index)
    parts[index] = make("RMSNormalization", {parts[index], node.input(query_norm + index)},
                        {{"epsilon", epsilons[index]}});
  Value* places = node.optional_input(positions);
  if (places == nullptr) places = node.input(lasts), rotary.given = Rotary::Given::lasts;
  for (size_t index = query; turns && index <= key; ++index)
    parts[index] = node.add(std::make_shared<Rotary>(rotary),
                            {parts[index], node.input(cosines), node.input(sines), places});

  parts.insert(parts.end(), {node.input(lasts), node.input(length), node.optional_input(past_key),
                             node.optional_input(past_value), node.optional_input(bias), sink_scores});
  Values outputs = node.add_node(op, parts, 3);
  Value* const y = outputs[0];
  outputs[0] =
      make.reshape(y, {make.size(y, 0), make.size(y, 1), make("Mul", {make.size(heads), make.size(y, 3)})});
  if (is_wanted(node, 3)) outputs.push_back(scores_of(make, *op, parts, outputs[1], shown == 2));
  outputs.resize(std::min<size_t>(node.output_count, outputs.size()));
  return outputs;
}

constexpr Composite language_entries[] = {
    {"GroupQueryAttention", group_query_attention},
    {"RotaryEmbedding", positioned_rotary},
    {"SkipSimplifiedLayerNormalization", skip_simplified_layer_norm},
};
// onnxruntime defines this one in the default domain.
constexpr Composite unofficial_entries[] = {{"SimplifiedLayerNormalization", simplified_layer_norm}};

}  // namespace

extern constinit const CompositeTable language_composites{language_entries, microsoft_domain};
extern constinit const CompositeTable unofficial_composites{unofficial_entries};

}  // namespace plait::onnx
