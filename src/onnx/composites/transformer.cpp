// The standard's operators for language models.
#include <cmath>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/heads.hpp"
#include "ops/math/cast.hpp"
#include "ops/nn/linear_attention.hpp"
#include "ops/nn/rotary_by_angles.hpp"

namespace plait::onnx {
namespace {

/// From opset 24 a mask may be shorter than the keys, and hides the rest.
Value* mask_as_bias(const NodeBuilder& node, Value* mask, Value* keys, DataType type) {
  const FormulaBuilder make(node);
  Value* const hidden = make.number(-HUGE_VALF, type);
  Value* const bias = mask->fact.type == DataType::boolean
                          ? make("Where", {mask, make.number(0, type), hidden})
                          : make.cast(mask, type);
  if (node.source.opset < 24 || known_rank(bias, "the mask") == 0) return bias;
  if (keys->fact.ranked && bias->fact.dim(-1) == keys->fact.dim(2)) return bias;
  Value* const missing = make("Sub", {make.size(keys, 2), make.size(bias, -1)});
  Value* const pads = make.list({make.size(0), make("Max", {missing, make.size(0)})});
  return make("Pad", {bias, pads, hidden, make.size(-1)});
}

std::optional<int64_t> take_window_size(Attributes& attributes, std::string_view name) {
  const auto size = attributes.take_or<int64_t>(name, -1);
  require(size >= -1, "attribute '{}' is {}; expected 0 or more, or -1 for no bound", name, size);
  return size >= 0 ? std::optional(size) : std::nullopt;
}

Values attention(NodeBuilder& node) {
  enum Input : size_t { query, key, value, mask, past_key, past_value, lengths };
  node.require_arity(3, 7, 4);
  const FormulaBuilder make(node);
  Attributes& attributes = node.attributes;
  const size_t rank = known_rank(node.input(query), "the query", 3, 4);
  const auto unused = rank == 4 ? std::optional<int64_t>(1) : std::nullopt;
  const int64_t query_heads = take_count(attributes, "q_num_heads", unused);
  const int64_t key_heads = take_count(attributes, "kv_num_heads", unused);
  const auto heads_of = [&](size_t index) {
    Value* const x = node.input(index);
    known_rank(x, index == key ? "the key" : "the value", rank, rank);
    require(is_floating(x->fact.type), "input {} has type {}; expected a floating-point type", index,
            x->fact.type);
    return rank == 4 ? x : split_heads(make, x, index == query ? query_heads : key_heads);
  };
  Value* const past = node.optional_input(past_key);
  require((past == nullptr) == (node.optional_input(past_value) == nullptr),
          "it has only one of the past key and the past value");

  HeadAttention heads{heads_of(query), after_past(make, past, heads_of(key)),
                      after_past(make, node.optional_input(past_value), heads_of(value))};
  heads.scale = attributes.take<float>("scale");
  heads.cap = attributes.take_or("softcap", 0.0F);
  const bool asks_for_double = take_type(attributes, "softmax_precision") == DataType::float64;
  heads.type = asks_for_double ? DataType::float64 : working_type(heads.queries->fact.type);
  const auto stage = attributes.take_or<int64_t>("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "attribute 'qk_matmul_output_mode' is {}; expected 0 to 3", stage);
  if (is_wanted(node, 3)) heads.wanted = static_cast<HeadAttention::Stage>(stage);

  if (Value* given = node.optional_input(mask))
    heads.bias = mask_as_bias(node, given, heads.keys, heads.type);
  heads.may_hide_all = heads.bias != nullptr;
  heads.window = {take_window_size(attributes, "left_window_size"),
                  take_window_size(attributes, "right_window_size")};
  if (attributes.take_flag("is_causal")) heads.window.after = 0;
  heads.ends = make.cast(node.optional_input(lengths), DataType::int64);
  if (past != nullptr) {
    heads.starts = make.size(past, 2);
  } else if (heads.ends != nullptr) {
    // In a cache of fixed size, the queries are the last of each sample's real keys.
    heads.starts = make("Sub", {heads.ends, make.size(heads.queries, 2)});
  }
  node.require_no_attributes();

  const Values results = heads.build(make);
  Values outputs{rank == 4 ? results[0] : merge_heads(make, results[0]), heads.keys, heads.values,
                 results.back()};
  outputs.resize(node.output_count);
  return outputs;
}

Values rotary_embedding(NodeBuilder& node) {
  node.require_arity(3, 4, 1);
  const FormulaBuilder make(node);
  Value* x = node.input(0);
  const bool is_packed = known_rank(x, "the input", 3, 4) == 3;
  if (is_packed) x = split_heads(make, x, take_count(node.attributes, "num_heads"));
  node.attributes.take<int64_t>("num_heads");
  const auto op = std::make_shared<RotaryByAngles>();
  op->interleaved = node.attributes.take_flag("interleaved");
  const auto declared = node.attributes.take_or<int64_t>("rotary_embedding_dim", 0);
  require(declared >= 0 && declared % 2 == 0, "attribute 'rotary_embedding_dim' is {}; expected an even size",
          declared);
  node.require_no_attributes();

  Value* const end = declared > 0 ? make.size(declared) : make.size(x, 3);
  Value* const half = make("Div", {end, make.size(2)});
  const auto table = [&](size_t index) {
    Value *rows = node.input(index), *const positions = node.optional_input(3);
    if (positions != nullptr) rows = make("Gather", {rows, positions});
    known_rank(rows, "the table of angles for these positions", 3, 3);
    return make.reshape(rows, {make.size(rows, 0), make.size(1), make.size(rows, 1), half});
  };
  Value* const y = make.reshape_like(make(op, {x, table(1), table(2)}), x);
  return {is_packed ? merge_heads(make, y) : y};
}

Values linear_attention(NodeBuilder& node) {
  node.require_arity(3, 6, 3);
  const auto op = std::make_shared<LinearAttention>(node.attributes);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const DataType type = node.input(0)->fact.type;
  const DataType state_type = node.optional_input(3) != nullptr ? node.input(3)->fact.type : type;
  for (Value*& input : node.inputs) {
    if (input != nullptr && is_half(input->fact.type)) input = make.cast(input, DataType::float32);
  }
  Values outputs = node.add_node(op, node.inputs, std::max<size_t>(node.output_count, 2));
  outputs.resize(node.output_count);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = make.cast(outputs[i], i == 0 ? type : state_type);
  return outputs;
}

Values causal_conv(NodeBuilder& node) {
  node.require_arity(2, 4, 2);
  const bool activates = node.attributes.take_choice<int>("activation", {"none", "silu", "swish"}) != 0;
  const int64_t dilation = take_count(node.attributes, "dilation", 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value *const x = node.input(0), *const weights = node.input(1), *const past = node.optional_input(3);
  known_rank(x, "the input", 3, 3);
  known_rank(weights, "the tensor of weights", 3, 3);
  const Dim channels = merge(x->fact.shape[1], weights->fact.shape[0]);
  require<UnsupportedError>(channels.is_constant(), "the number of channels must be known at load");

  Value* const kept = make("Mul", {make("Sub", {make.size(weights, 2), make.size(1)}), make.size(dilation)});
  Value* const joined =
      past != nullptr
          ? make("Concat", {make.reshape(past, {make.size(x, 0), make.size(x, 1), kept}), x}, {{"axis", 2}})
          : make("Pad", {x, make.list({kept, make.size(0)}), nullptr, make.size(2)});
  // One more step of padding, whose result is dropped, lets the window fit even if there are no new steps.
  Value* y = make("Conv", {joined, weights, node.optional_input(2)},
                  {{"group", std::max<int64_t>(channels.value(), 1)},
                   {"pads", std::vector<int64_t>{0, 1}},
                   {"dilations", std::vector<int64_t>{dilation}}});
  if (activates) y = make("Swish", {y});
  Values outputs{make.slice(y, 2, make.size(0), make.size(-1)),
                 make.slice(joined, 2, make.size(x, 2), nullptr)};
  outputs.resize(node.output_count);
  return outputs;
}

/// SwiGLU and GeGLU: the activation of a gate, with the node's attributes, times a value.
template <bool by_gelu>
Values gated_unit(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  Value* const value = node.input(1);
  const Fact& gate = node.input(0)->fact;
  require(!gate.ranked || !value->fact.ranked || std::ranges::equal(gate.shape, value->fact.shape, may_equal),
          "the gate has shape {}, but the value has {}", gate.shape, value->fact.shape);
  node.op_type = by_gelu ? "Gelu" : "Swish";
  node.inputs.pop_back();
  return {node.add("Mul", {node.emit()[0], value})};
}

/// Every token goes through every group, and then takes the results that it has chosen. Gathering the weights
/// instead would copy a matrix for each token.
Values grouped_matmul(NodeBuilder& node) {
  node.require_arity(3, 4, 1);
  const bool transposes = node.attributes.take_or<int64_t>("transB", 0) != 0;
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const weights = transposes ? make.transpose(node.input(1), {0, 2, 1}) : node.input(1);
  Value* const by_token = make.transpose(make("MatMul", {node.input(0), weights}), {1, 0, 2});
  return {make("GatherND", {make.sum(by_token, node.optional_input(3)), make.unsqueeze(node.input(2), {2})},
               {{"batch_dims", 1}})};
}

constexpr Composite transformer_entries[] = {
    {"Attention", attention},
    {"CausalConvWithState", causal_conv},
    {"GeGLU", gated_unit<true>},
    {"GroupedMatMul", grouped_matmul},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
    {"SwiGLU", gated_unit<false>},
};

}  // namespace

extern constinit const CompositeTable transformer_composites{transformer_entries};

}  // namespace plait::onnx
