// Relu, Add, Max, Concat and the reshapes. All but the last keep the layout that their inputs have.
#include <arm_compute/runtime/NEON/functions/NEActivationLayer.h>
#include <arm_compute/runtime/NEON/functions/NEArithmeticAddition.h>
#include <arm_compute/runtime/NEON/functions/NEConcatenateLayer.h>
#include <arm_compute/runtime/NEON/functions/NEElementwiseOperations.h>
#include <arm_compute/runtime/NEON/functions/NEReshapeLayer.h>

#include <cmath>

#include "layers.hpp"

namespace acl {
namespace {

/// NHWC if an input lies that way, and all can. Only a constant can be given more axes for that.
DataLayout common_layout(Node node, const Network& network) {
  DataLayout layout = DataLayout::NCHW;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Value input = node.input(i);
    if (input.rank() != 4 && input.role() != PLAIT_PLUGIN_CONSTANT) return DataLayout::NCHW;
    if (network.layout_of(input) == DataLayout::NHWC) layout = DataLayout::NHWC;
  }
  return layout;
}

}  // namespace

void check_tensor(Value value, bool allows_uint8) {
  decline_unless(
      value.type() == PLAIT_FLOAT32 || (allows_uint8 && value.type() == PLAIT_UINT8),
      allows_uint8 ? "the library takes only float32 and uint8 here" : "the library takes only float32 here");
  decline_unless(value.rank() >= 0 && value.rank() <= max_rank,
                 "the library needs a known rank of at most 4");
}

QuantizationInfo quantization_at(Node node, size_t index) {
  const Value scale = node.input(index), zero = node.input(index + 1);
  decline_unless(scale.data() && (!zero || zero.data()), "the library needs constant scales and zero points");
  decline_unless(scale.size() == 1 && (!zero || zero.size() == 1),
                 "the library has no per-channel scales or zero points for uint8");
  decline_unless(
      scale.type() == PLAIT_FLOAT32 && std::isnormal(*scale.data<float>()) && *scale.data<float>() > 0,
      "the library needs positive float32 scales");
  return {*scale.data<float>(), zero ? *zero.data<uint8_t>() : 0};
}

size_t check_arithmetic(const Chain& chain) {
  check_tensor(chain[0].output(), false);
  return 1;
}

void build_relu(const Chain& chain, Network& network) {
  const DataLayout layout = common_layout(chain[0], network);
  Tensor* const x = network.read(chain[0].input(0), layout);
  Tensor* const y = network.write(chain[0].output(), layout);
  const arm_compute::ActivationLayerInfo relu(arm_compute::ActivationLayerInfo::ActivationFunction::RELU);
  check(arm_compute::NEActivationLayer::validate(x->info(), y->info(), relu));
  network.add<arm_compute::NEActivationLayer>().configure(x, y, relu);
}

void build_arithmetic(const Chain& chain, Network& network) {
  const Node node = chain[0];
  const DataLayout layout = common_layout(node, network);
  Tensor* const a = network.read(node.input(0), layout);
  Tensor* const b = network.read(node.input(1), layout);
  Tensor* const y = network.write(node.output(), layout);
  if (node.op() == "Add") {
    constexpr auto policy = arm_compute::ConvertPolicy::WRAP;
    check(arm_compute::NEArithmeticAddition::validate(a->info(), b->info(), y->info(), policy));
    network.add<arm_compute::NEArithmeticAddition>().configure(a, b, y, policy);
  } else {
    check(arm_compute::NEElementwiseMax::validate(a->info(), b->info(), y->info()));
    network.add<arm_compute::NEElementwiseMax>().configure(a, b, y);
  }
}

size_t check_concat(const Chain& chain) {
  check_tensor(chain[0].output(), true);
  decline_unless(chain[0].input_count() > 1, "the library joins two tensors or more");
  return 1;
}

void build_concat(const Chain& chain, Network& network) {
  const Node node = chain[0];
  const DataLayout layout = common_layout(node, network);
  const int64_t rank = node.output().rank(), axis = (node.integer("axis", 0) + rank) % rank;
  constexpr size_t channels_last[] = {3, 0, 2, 1};
  const size_t dimension = layout == DataLayout::NHWC ? channels_last[axis] : rank - 1 - axis;

  // With one scale throughout, the library copies bytes as ONNX does.
  const QuantizationInfo scale = network.read(node.input(0), layout)->info()->quantization_info();
  std::vector<const arm_compute::ITensor*> parts;
  std::vector<const arm_compute::ITensorInfo*> infos;
  for (size_t i = 0; i < node.input_count(); ++i) {
    parts.push_back(network.read(node.input(i), layout, scale));
    infos.push_back(parts.back()->info());
  }
  Tensor* const y = network.write(node.output(), layout, scale);
  check(arm_compute::NEConcatenateLayer::validate(infos, y->info(), dimension));
  network.add<arm_compute::NEConcatenateLayer>().configure(parts, y, dimension);
}

size_t check_reshape(const Chain& chain) {
  check_tensor(chain[0].input(0), true);
  check_tensor(chain[0].output(), true);
  return 1;
}

void build_reshape(const Chain& chain, Network& network) {
  Tensor* const x = network.read(chain[0].input(0), DataLayout::NCHW);
  Tensor* const y = network.write(chain[0].output(), DataLayout::NCHW, x->info()->quantization_info());
  check(arm_compute::NEReshapeLayer::validate(x->info(), y->info()));
  network.add<arm_compute::NEReshapeLayer>().configure(x, y);
}

}  // namespace acl
