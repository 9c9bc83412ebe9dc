// A constant factor and offset per channel after a convolution, transposed or not, go into its weights and
// bias.
#include <algorithm>
#include <cmath>

#include "graph/constants.hpp"
#include "ops/nn/conv.hpp"
#include "ops/nn/normalization.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// y = (x - centre) * factor + offset, for one channel.
struct Affine {
  double centre = 0, factor = 1, offset = 0;
};

bool is_float_constant(const Value* value) { return value->fact.constant.type() == DataType::float32; }

/// The number of channels, if the convolution's parameters are float32 constants; otherwise 0.
size_t foldable_channels(const Node& conv) {
  if (!conv.output()->fact.ranked || !is_float_constant(conv.input(1))) return 0;
  if (conv.input(1)->fact.constant.size() == 0) return 0;
  return conv.input(2) == nullptr || is_float_constant(conv.input(2)) ? conv.output()->fact.shape[1].value()
                                                                      : 0;
}

/// A constant of one element, or of one per channel.
std::vector<float> per_channel(const Value* value, size_t channels) {
  const Tensor tensor = aligned(value->fact.constant);
  const auto values = tensor.values<float>();
  return values.size() == channels ? std::vector(values.begin(), values.end())
                                   : std::vector(channels, values[0]);
}

/// Whether broadcasting the constant against the convolution's result varies along the channels alone, and
/// leaves the shape as it is.
bool is_per_channel(const Value* constant, const Fact& result) {
  const Dims& shape = constant->fact.shape;
  if (!is_float_constant(constant) || shape.size() > result.rank()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_channel_axis = axis + result.rank() - shape.size() == 1;
    if (!shape[axis].is(1) && !(is_channel_axis && shape[axis] == result.shape[1])) return false;
  }
  return true;
}

Tensor scale_filters(const Node& conv, const std::vector<Affine>& channels) {
  Tensor scaled = conv.input(1)->fact.constant.clone();
  // A transposed convolution has its group's filters once for each input channel.
  const auto* transposed = conv.op->as<ConvTranspose>();
  const size_t repeats = transposed != nullptr ? scaled.shape()[0] / transposed->groups : 1;
  const size_t filters = transposed != nullptr ? scaled.shape()[1] : 1;
  const size_t run = scaled.size() / channels.size() / repeats;
  for (size_t index = 0; index < channels.size() * repeats; ++index) {
    const auto factor =
        static_cast<float>(channels[index / filters / repeats * filters + index % filters].factor);
    for (float& weight : scaled.values<float>().subspan(index * run, run)) weight *= factor;
  }
  return scaled;
}

Pattern convolution() {
  return operation([](const Op& op) { return op.as<Conv>() != nullptr || op.as<ConvTranspose>() != nullptr; },
                   {});
}

Value* fold(Edit& edit, const Node& conv, const std::vector<Affine>& channels) {
  std::vector<float> bias = conv.input(2) != nullptr ? per_channel(conv.input(2), channels.size())
                                                     : std::vector<float>(channels.size());
  for (size_t i = 0; i < bias.size(); ++i) {
    bias[i] = static_cast<float>((bias[i] - channels[i].centre) * channels[i].factor + channels[i].offset);
    // An infinite factor does not distribute over a sum.
    if (!std::isfinite(static_cast<float>(channels[i].factor)) || !std::isfinite(bias[i]))
      return edit.decline("channel {} would get a factor or a bias that is not finite", i);
  }
  Value* weights = conv.input(1);
  if (std::any_of(channels.begin(), channels.end(),
                  [](const Affine& affine) { return affine.factor != 1; })) {
    weights = edit.constant(scale_filters(conv, channels));
  }
  const std::vector<Value*> inputs{conv.input(0), weights, edit.constant(list_tensor(bias))};
  const auto* transposed = conv.op->as<ConvTranspose>();
  return transposed != nullptr ? edit.add(*transposed, inputs) : edit.add(*conv.op->as<Conv>(), inputs);
}

Rewrite fold_batch_norm() {
  const Pattern conv = convolution();
  const Pattern norm = op<BatchNorm>({conv});
  const auto replace = [=](Edit& edit) -> Value* {
    const size_t count = foldable_channels(edit.node(conv));
    const std::vector<Value*>& inputs = edit.root().inputs;
    if (count == 0) return edit.decline("the convolution's weights and bias are not float32 constants");
    if (!std::all_of(inputs.begin() + 1, inputs.end(), is_float_constant))
      return edit.decline("the statistics, scale and bias are not float32 constants");
    const auto scale = per_channel(inputs[1], count), bias = per_channel(inputs[2], count);
    const auto mean = per_channel(inputs[3], count), variance = per_channel(inputs[4], count);
    const double epsilon = edit.op<BatchNorm>(norm).epsilon;
    std::vector<Affine> channels(count);
    for (size_t i = 0; i < count; ++i)
      channels[i] = {mean[i], scale[i] / std::sqrt(variance[i] + epsilon), bias[i]};
    return fold(edit, edit.node(conv), channels);
  };
  return {"batch norm into convolution", norm, replace};
}

Rewrite fold_operand(Pattern (*formula)(const Pattern&, const Pattern&), Affine (*affine)(double)) {
  const Pattern conv = convolution(), operand = constant();
  const auto replace = [=](Edit& edit) -> Value* {
    const size_t count = foldable_channels(edit.node(conv));
    if (count == 0 || !is_per_channel(edit[operand], edit[conv]->fact)) return nullptr;
    if (edit[operand]->fact.holds_denormal())
      return edit.decline("a convolution would flush the denormal constant to zero");
    const std::vector<float> values = per_channel(edit[operand], count);
    std::vector<Affine> channels(count);
    std::transform(values.begin(), values.end(), channels.begin(), affine);
    return fold(edit, edit.node(conv), channels);
  };
  return {"constant into convolution", formula(conv, operand), replace};
}

}  // namespace

Rewrites fuse_conv_affine() {
  return {
      fold_batch_norm(),
      fold_operand(operator*, [](double value) { return Affine{.factor = value}; }),
      fold_operand(operator/, [](double value) { return Affine{.factor = 1 / value}; }),
      fold_operand(operator+, [](double value) { return Affine{.offset = value}; }),
      fold_operand(operator-, [](double value) { return Affine{.centre = value}; }),
  };
}

}  // namespace plait::passes
