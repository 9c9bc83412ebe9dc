// The operators of the domain com.microsoft that onnxruntime's optimiser leaves in BERT files, other than
// attention. Each is spelled as an exporter would, so that the same rewrites fuse it.
#include <cmath>
#include <numeric>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/formula_builder.hpp"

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

/// The tables, the scale and the shift are bytes. Then come the five scales, and the five zero points.
Values quantized_embed_layer_norm(NodeBuilder& node) {
  enum Input : size_t { first_table = 2, first_scale = 8, first_zero = 13 };
  node.require_arity(1, 18, 2);
  for (size_t i = 0; i < first_zero - first_scale; ++i) {
    if (Value* levels = node.optional_input(first_table + i))
      node.inputs[first_table + i] = node.add(
          "DequantizeLinear", {levels, node.input(first_scale + i), node.optional_input(first_zero + i)});
  }
  node.inputs.resize(first_scale);
  return embed_layer_norm(node);
}

/// T5's bucket for each distance: its own for the nearer half of the buckets, and then by its logarithm.
Value* distance_buckets(const FormulaBuilder& make, Value* distances, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  require(exact >= 1 && farthest > exact, "{} buckets for each direction cannot reach a distance of {}",
          buckets, farthest);
  const auto number = [&](double value) { return make.number(static_cast<float>(value)); };
  Value* const far = make.cast(make("Max", {distances, make.size(exact)}), DataType::float32);
  Value* const share =
      make("Div", {make("Log", {make("Div", {far, number(static_cast<double>(exact))})}),
                   number(std::log(static_cast<double>(farthest) / static_cast<double>(exact)))});
  Value* const beyond =
      make.cast(make("Mul", {share, number(static_cast<double>(buckets - exact))}), DataType::int64);
  return make("Min", {make.sum(make("Min", {distances, make.size(exact)}), beyond), make.size(buckets - 1)});
}

Values relative_position_bias(NodeBuilder& node) {
  node.require_arity(3, 3, 1);
  const FormulaBuilder make(node);
  const bool looks_ahead = node.attributes.take_flag("is_bidirectional");
  const int64_t farthest = take_count(node.attributes, "max_distance");
  node.require_no_attributes();
  Value* const table = node.input(0);
  known_rank(table, "the table", 2, 2);
  require<UnsupportedError>(table->fact.shape[0].is_constant(),
                            "the number of buckets must be known at load");
  const int64_t buckets = table->fact.shape[0].value() / (looks_ahead ? 2 : 1);

  const auto positions = [&](size_t index) {
    return make.range(make.cast(node.input(index), DataType::int64));
  };
  Value* const back = make("Sub", {make.unsqueeze(positions(1), {1}), positions(2)});
  Value* chosen = distance_buckets(
      make, looks_ahead ? make("Abs", {back}) : make("Max", {back, make.size(0)}), buckets, farthest);
  if (looks_ahead)
    chosen =
        make("Where", {make("Less", {back, make.size(0)}), make.sum(chosen, make.size(buckets)), chosen});
  // The table's shape is [buckets, heads], but its elements lie head by head.
  Value* const by_head = make.reshape(table, {make.size(1), make.size(table, 1), make.size(table, 0)});
  return {make("Gather", {by_head, chosen}, {{"axis", 2}})};
}

constexpr Composite microsoft_entries[] = {
    {"BiasGelu", gelu<false, 2, 2>},
    {"EmbedLayerNormalization", embed_layer_norm},
    {"FastGelu", gelu<true, 1, 2>},
    {"FusedMatMul", fused_matmul},
    {"Gelu", gelu<false, 1, 1>},
    {"QEmbedLayerNormalization", quantized_embed_layer_norm},
    {"QuickGelu", quick_gelu},
    {"RelativePositionBias", relative_position_bias},
    {"SkipLayerNormalization", skip_layer_norm},
};

}  // namespace

extern constinit const CompositeTable microsoft_composites{microsoft_entries, microsoft_domain};

}  // namespace plait::onnx
