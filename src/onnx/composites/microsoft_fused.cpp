// The operators of com.microsoft that onnxruntime's tools leave in convolutional, recurrent and diffusion
// models, and those that it had before ONNX did.
#include <numeric>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/experimental.hpp"
#include "onnx/composites/ml/scores.hpp"
#include "onnx/import/upgrade.hpp"

namespace plait::onnx {
namespace {

/// `settings` are those of the activation's own node.
Value* activated(const NodeBuilder& node, const std::string& name, Value* x, Attributes settings) {
  const FormulaBuilder make(node);
  if (name.empty()) return x;
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    const auto alpha = settings.take_required<float>("alpha");
    return scaled_around(make, name == "ScaledTanh" ? "Tanh" : "Softplus", x, alpha,
                         settings.take_required<float>("beta"));
  }
  if (name == "Clip") {
    const auto bound = [&](const char* which) {
      return make.number(settings.take_required<float>(which), x->fact.type);
    };
    Value* const lowest = bound("alpha");
    return make("Clip", {x, lowest, bound("beta")});
  }
  constexpr std::string_view known[] = {"Elu",      "HardSigmoid", "HardSwish",      "LeakyRelu",
                                        "Relu",     "Selu",        "Sigmoid",        "Softplus",
                                        "Softsign", "Tanh",        "ThresholdedRelu"};
  require<UnsupportedError>(std::ranges::count(known, name) > 0, "the activation '{:.40}' is not supported",
                            name);
  return node.add(name, {x}, std::move(settings));
}

Values fused_conv(NodeBuilder& node) {
  node.require_arity(2, 4, 1);
  const auto name = node.attributes.take_or<std::string>("activation", "");
  const auto parameters = node.attributes.take_or<std::vector<float>>("activation_params", {});
  Attributes settings;
  for (size_t i = 0; i < std::min<size_t>(parameters.size(), 2); ++i)
    settings.set(i == 0 ? "alpha" : "beta", parameters[i]);
  Value* const residual = node.optional_input(3);
  node.inputs.resize(3);
  node.op_type = "Conv";
  return {activated(node, name, FormulaBuilder(node).sum(node.emit()[0], residual), settings)};
}

Values fused_gemm(NodeBuilder& node) {
  node.require_arity(2, 3, 1);
  const auto name = node.attributes.take_or<std::string>("activation", "");
  Attributes settings;
  for (const std::string parameter : {"alpha", "beta", "gamma"}) {
    if (const auto value = node.attributes.take<float>("activation_" + parameter))
      settings.set(parameter, *value);
  }
  node.op_type = "Gemm";
  return {activated(node, name, node.emit()[0], settings)};
}

/// Moves the last axis to just after the first, or back.
Value* moved_channels(const FormulaBuilder& make, Value* x, bool to_front) {
  std::vector<int64_t> order(known_rank(x, "a tensor with channels last", 3, max_rank));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_front ? order.end() - 1 : order.begin() + 2, order.end());
  return make.transpose(x, order);
}

Values channels_last_conv(NodeBuilder& node) {
  node.require_arity(2, 3, 1);
  const FormulaBuilder make(node);
  for (const size_t index : {0, 1}) node.inputs[index] = moved_channels(make, node.input(index), true);
  node.op_type = "Conv";
  return {moved_channels(make, node.emit()[0], false)};
}

template <bool has_skip>
Values diffusion_group_norm(NodeBuilder& node) {
  enum Input : size_t { x, scale, shift, skip, bias };
  node.require_arity(has_skip ? 4 : 3, has_skip ? 5 : 3, has_skip ? 2 : 1);
  const bool has_silu = node.attributes.take_flag("activation"),
             channels_last = node.attributes.take_flag("channels_last", true);
  const float epsilon = node.attributes.take_or("epsilon", 1e-5F);
  const int64_t groups = take_count(node.attributes, "groups");
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const DataType type = node.input(x)->fact.type;
  const std::vector<int64_t> pixel_axes =
      channels_last ? std::vector<int64_t>{-3, -2} : std::vector<int64_t>{-2, -1};
  Value* sum = node.input(x);
  if (has_skip) {
    Value* const added = node.input(skip);
    sum = make.sum(sum, known_rank(added, "the skip", 2, 4) == 2 ? make.unsqueeze(added, pixel_axes) : added);
    if (node.optional_input(bias) != nullptr)
      sum = make.sum(sum, make.unsqueeze(node.input(bias), pixel_axes));
  }
  // The scale and the shift may be float32 beside an input of float16.
  Value* y =
      make("GroupNormalization",
           {make.cast(channels_last ? moved_channels(make, sum, true) : sum, node.input(scale)->fact.type),
            node.input(scale), node.input(shift)},
           {{"num_groups", groups}, {"epsilon", epsilon}});
  if (has_silu) y = make("Swish", {y});
  Values outputs{make.cast(channels_last ? moved_channels(make, y, false) : y, type), sum};
  outputs.resize(node.output_count);
  return outputs;
}

Values bias_split_gelu(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const Values halves =
      make.several(2, "Split", {make.sum(node.input(0), node.input(1))}, {{"axis", -1}, {"num_outputs", 2}});
  return {make("Mul", {halves[0], make("Gelu", {halves[1]})})};
}

Values bias_add(NodeBuilder& node) {
  node.require_arity(3, 3, 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  return {make.sum(make.sum(node.input(0), node.input(1)), node.input(2))};
}

Values pairwise_distances(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  const auto metric = node.attributes.take_or<std::string>("metric", "sqeuclidean");
  node.require_no_attributes();
  require<UnsupportedError>(metric == "sqeuclidean" || metric == "euclidean",
                            "the metric '{:.40}' is not supported", metric);
  const FormulaBuilder make(node);
  Value* const squares = squared_distances(make, node.input(0), node.input(1));
  return {make.cast(metric == "euclidean" ? make("Sqrt", {squares}) : squares, node.input(0)->fact.type)};
}

Values inverse_with_workspace(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  node.output_count = 2;
  return {node.emit(microsoft_domain)[0]};
}

/// The weights become floats, and nothing else is rounded.
Values quantized_lstm(NodeBuilder& node) {
  enum Input : size_t { weights = 1, recurrence = 2, first_scale = 8 };
  node.require_arity(1, 12, 3);
  const FormulaBuilder make(node);
  for (const size_t index : {weights, recurrence}) {
    // There is one for each direction, or for each of its columns.
    const auto parameter = [&](size_t which) {
      Value* const given = node.input(first_scale + 2 * (index - weights) + which);
      return make.reshape(make.cast(given, DataType::float32),
                          {make.size(node.input(index), 0), make.size(1), make.size(-1)});
    };
    Value* const levels = make("Sub", {make.cast(node.input(index), DataType::float32), parameter(1)});
    node.inputs[index] = make.transpose(make("Mul", {levels, parameter(0)}), {0, 2, 1});
  }
  node.inputs.resize(first_scale);
  node.op_type = "LSTM";
  return node.emit();
}

Values as_in_onnx(NodeBuilder& node) { return node.emit(); }

constexpr Composite fused_entries[] = {
    {"BiasAdd", bias_add},
    {"BiasSplitGelu", bias_split_gelu},
    {"CDist", pairwise_distances},
    {"DynamicQuantizeLSTM", quantized_lstm},
    {"FusedConv", fused_conv},
    {"FusedGemm", fused_gemm},
    {"GridSample", upgrade},
    {"GroupNorm", diffusion_group_norm<false>},
    {"Inverse", inverse_with_workspace},
    {"NhwcConv", channels_last_conv},
    {"SkipGroupNorm", diffusion_group_norm<true>},
    {"Trilu", as_in_onnx},
};

}  // namespace

extern constinit const CompositeTable fused_composites{fused_entries, microsoft_domain};

}  // namespace plait::onnx
