// Convolutions and dense layers, in float32 and uint8. Padding and bias are part of the function, and so is a
// Relu after it.
#include <arm_compute/runtime/NEON/functions/NEDepthwiseConvolutionLayer.h>
#include <arm_compute/runtime/NEON/functions/NEFullyConnectedLayer.h>
#include <arm_compute/runtime/NEON/functions/NEGEMMConvolutionLayer.h>

#include "layers.hpp"

namespace acl {
namespace {

using arm_compute::ActivationLayerInfo;

/// A node's inputs, under the same names whether it is quantised or not.
struct Operands {
  explicit Operands(Node node) : is_quantized(node.op().substr(0, 7) == "QLinear"), x(node.input(0)) {
    weights = node.input(is_quantized ? 3 : 1);
    bias = node.input(is_quantized ? 8 : 2);
    for (const Value value : {x, weights, node.output()}) {
      decline_unless(value.type() == (is_quantized ? PLAIT_UINT8 : PLAIT_FLOAT32),
                     "the library multiplies only float32 and uint8");
    }
    decline_unless(weights.data() && (!bias || bias.data()), "the library needs constant weights and biases");
    if (!is_quantized) return;
    x_scale = quantization_at(node, 1);
    weight_scale = quantization_at(node, 4);
    y_scale = quantization_at(node, 6);
  }

  bool is_quantized;
  Value x, weights, bias;
  QuantizationInfo x_scale, weight_scale, y_scale;
};

size_t with_relu(const Chain& chain, const Operands& operands) {
  return chain.size() > 1 && chain[1].op() == "Relu" && !operands.is_quantized ? 2 : 1;
}

ActivationLayerInfo activation_of(const Chain& chain) {
  return chain.size() > 1 ? ActivationLayerInfo(ActivationLayerInfo::ActivationFunction::RELU)
                          : ActivationLayerInfo();
}

Tensor* bias_of(const Operands& operands, int64_t count, Network& network) {
  if (!operands.bias) return nullptr;
  return network.constant(operands.bias, {count}, {operands.bias.size() == 1 ? 0 : 1});
}

arm_compute::ITensorInfo* info_of(Tensor* tensor) { return tensor != nullptr ? tensor->info() : nullptr; }

}  // namespace

size_t check_convolution(const Chain& chain) {
  const Operands operands(chain[0]);
  decline_unless(operands.x.rank() == 4, "the library convolves only in two dimensions");
  decline_unless(chain[0].integer("group", 1) == 1 || operands.weights.shape()[1] == 1,
                 "the library has no grouped convolution but the depthwise one");
  return with_relu(chain, operands);
}

void build_convolution(const Chain& chain, Network& network) {
  const Node node = chain[0];
  const Operands operands(node);
  const Sizes strides = node.integers("strides"), dilations = node.integers("dilations");
  const arm_compute::Size2D dilation(dilations[1], dilations[0]);
  const Sizes shape = operands.weights.shape();
  const int64_t filters = shape[0], channels = shape[1], height = shape[2], width = shape[3];
  const int64_t groups = node.integer("group", 1);
  const ActivationLayerInfo activation = activation_of(chain);

  Tensor* x = network.read(operands.x, DataLayout::NHWC, operands.x_scale);
  Sizes pads = node.integers("pads");
  // The library's depthwise kernel reads stray memory where only the left is padded, and its pointwise one
  // ignores padding.
  if (groups > 1 || (height * width == 1 && pads != Sizes(4, 0))) {
    x = network.pad(x, pads);
    pads = Sizes(4, 0);
  }
  const arm_compute::PadStrideInfo window(strides[1], strides[0], pads[1], pads[3], pads[0], pads[2],
                                          arm_compute::DimensionRoundingType::FLOOR);
  Tensor* const bias = bias_of(operands, filters, network);
  Tensor* const y = network.write(chain.back().output(), DataLayout::NHWC, operands.y_scale);
  if (groups == 1) {
    using Layer = arm_compute::NEGEMMConvolutionLayer;
    Tensor* const weights = network.constant(operands.weights, {filters, height, width, channels},
                                             {channels * height * width, width, 1, height * width},
                                             DataLayout::NHWC, operands.weight_scale);
    check(Layer::validate(x->info(), weights->info(), info_of(bias), y->info(), window, {}, dilation,
                          activation));
    network.add<Layer>().configure(x, weights, bias, y, window, {}, dilation, activation);
  } else {
    using Layer = arm_compute::NEDepthwiseConvolutionLayer;
    Tensor* const weights =
        network.constant(operands.weights, {height, width, filters}, {width, 1, height * width},
                         DataLayout::NHWC, operands.weight_scale);
    const auto multiplier = static_cast<unsigned>(filters / groups);
    check(Layer::validate(x->info(), weights->info(), info_of(bias), y->info(), window, multiplier,
                          activation, dilation));
    network.add<Layer>().configure(x, weights, bias, y, window, multiplier, activation, dilation);
  }
}

size_t check_dense(const Chain& chain) {
  const Node node = chain[0];
  const Operands operands(node);
  decline_unless(operands.x.rank() == 2 && operands.weights.rank() == 2,
                 "the library's dense layer multiplies only two matrices");
  decline_unless(node.integer("transA", 0) == 0 && node.real("alpha", 1) == 1 && node.real("beta", 1) == 1,
                 "the library's dense layer has no transA, alpha or beta");
  decline_unless(!operands.bias || operands.bias.rank() < 2 || operands.bias.shape()[0] == 1,
                 "the library's dense layer adds the same bias to every row");
  return with_relu(chain, operands);
}

void build_dense(const Chain& chain, Network& network) {
  const Operands operands(chain[0]);
  const int64_t depth = operands.x.shape()[1], columns = chain[0].output().shape()[1];
  const Sizes strides = chain[0].integer("transB", 0) != 0 ? Sizes{depth, 1} : Sizes{1, columns};
  arm_compute::FullyConnectedLayerInfo options;
  options.activation_info = activation_of(chain);

  using Layer = arm_compute::NEFullyConnectedLayer;
  Tensor* const x = network.read(operands.x, DataLayout::NCHW, operands.x_scale);
  Tensor* const weights =
      network.constant(operands.weights, {columns, depth}, strides, DataLayout::NCHW, operands.weight_scale);
  Tensor* const bias = bias_of(operands, columns, network);
  Tensor* const y = network.write(chain.back().output(), DataLayout::NCHW, operands.y_scale);
  check(Layer::validate(x->info(), weights->info(), info_of(bias), y->info(), options));
  network.add<Layer>().configure(x, weights, bias, y, options);
}

}  // namespace acl
