// Max, average and L2 pooling. ONNX averages uint8 only as DequantizeLinear, a pooling and QuantizeLinear, so
// those three are taken together.
#include <arm_compute/runtime/NEON/functions/NEActivationLayer.h>
#include <arm_compute/runtime/NEON/functions/NEPoolingLayer.h>

#include <algorithm>
#include <cmath>

#include "layers.hpp"

namespace acl {
namespace {

using arm_compute::PoolingType;

std::optional<PoolingType> type_of(Node node) {
  std::string_view op = node.op();
  if (op.substr(0, 6) == "Global") op.remove_prefix(6);
  if (op == "MaxPool") return PoolingType::MAX;
  if (op == "AveragePool") return PoolingType::AVG;
  if (op == "LpPool") return PoolingType::L2;
  return std::nullopt;
}

bool all_are(const Sizes& values, int64_t wanted) {
  return std::all_of(values.begin(), values.end(), [&](int64_t value) { return value == wanted; });
}

arm_compute::PoolingLayerInfo describe(Node node) {
  const Sizes input = node.input(0).shape(), output = node.output().shape();
  Sizes kernel = node.integers("kernel_shape"), strides = node.integers("strides"),
        pads = node.integers("pads");
  if (kernel.empty()) {
    kernel = {input[2], input[3]};
    strides = {1, 1};
    pads = {0, 0, 0, 0};
  }
  const bool counts_padding = node.integer("count_include_pad", 0) != 0 && !all_are(pads, 0);
  for (size_t axis = 0; axis < 2; ++axis) {
    // The library's own ceil mode keeps a last window that ONNX drops, so the overhang becomes padding.
    const int64_t reach =
        (output[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] - input[axis + 2];
    decline_unless(reach <= pads[axis + 2] || !counts_padding,
                   "the library cannot count the padding of a window that ceil_mode lets overhang it");
    pads[axis + 2] = std::max(pads[axis + 2], reach);
    decline_unless(pads[axis] < kernel[axis] && pads[axis + 2] < kernel[axis],
                   "the library needs padding that is narrower than the window");
  }
  const PoolingType type = type_of(node).value();
  const arm_compute::PadStrideInfo window(strides[1], strides[0], pads[1], pads[3], pads[0], pads[2],
                                          arm_compute::DimensionRoundingType::FLOOR);
  return arm_compute::PoolingLayerInfo(type, arm_compute::Size2D(kernel[1], kernel[0]), DataLayout::NHWC,
                                       window, !counts_padding && type != PoolingType::L2);
}

}  // namespace

size_t check_pooling(const Chain& chain) {
  const Node node = chain[0];
  decline_unless(!node.output(1), "the library's indices are not ONNX's");
  decline_unless(node.input(0).rank() == 4, "the library pools only in two dimensions");
  check_tensor(node.input(0), true);
  decline_unless(all_are(node.integers("dilations"), 1), "the library has no dilated pooling");
  decline_unless(node.integer("p", 2) == 2, "the library's LpPool has only p = 2");
  return 1;
}

size_t check_quantized_pooling(const Chain& chain) {
  decline_unless(chain.size() >= 3 && type_of(chain[1]) == PoolingType::AVG &&
                     chain[2].op() == "QuantizeLinear" &&
                     chain[2].input(0).handle == chain[1].output().handle,
                 "DequantizeLinear is taken only together with an average pooling and a QuantizeLinear");
  decline_unless(chain[0].input(0).type() == PLAIT_UINT8 && chain[2].output().type() == PLAIT_UINT8,
                 "the library's quantised pooling is for uint8");
  quantization_at(chain[0], 1);
  quantization_at(chain[2], 1);
  decline_unless(chain[1].integer("count_include_pad", 0) == 0,
                 "the library counts padding as 0, not as the zero point");
  check_pooling({chain[1]});
  return 3;
}

void build_pooling(const Chain& chain, Network& network) {
  const bool is_quantized = chain.size() == 3;
  const arm_compute::PoolingLayerInfo pooling = describe(chain[is_quantized ? 1 : 0]);
  Tensor* x = network.read(chain[0].input(0), DataLayout::NHWC,
                           is_quantized ? std::optional(quantization_at(chain[0], 1)) : std::nullopt);
  Tensor* const y =
      network.write(chain.back().output(), DataLayout::NHWC,
                    is_quantized ? quantization_at(chain[2], 1) : x->info()->quantization_info());
  // The library widens the rows of the input's image to those of the output's, so no other layer may share
  // it.
  if (y->info()->dimension(1) > x->info()->dimension(1)) x = network.pad(x, {0, 0, 0, 0});
  check(arm_compute::NEPoolingLayer::validate(x->info(), y->info(), pooling));
  network.add<arm_compute::NEPoolingLayer>().configure(x, y, pooling);
  if (pooling.pool_type != PoolingType::L2) return;

  // The library takes the root of the mean, and ONNX that of the sum.
  const arm_compute::ActivationLayerInfo scaling(arm_compute::ActivationLayerInfo::ActivationFunction::LINEAR,
                                                 std::sqrt(static_cast<float>(pooling.pool_size.area())), 0);
  check(arm_compute::NEActivationLayer::validate(y->info(), nullptr, scaling));
  network.add<arm_compute::NEActivationLayer>().configure(y, nullptr, scaling);
}

}  // namespace acl
