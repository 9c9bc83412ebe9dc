// Statically quantised layers become one step each, and keep the reference's bits.
#include "graph/constants.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

/// Bytes with their scale and zero point.
struct Quantized {
  Value* real(Network& net) const { return net.op("DequantizeLinear", {bytes, scale, zero}); }
  Value *bytes, *scale, *zero;
};

Quantized with_levels(Network& net, float scale) {
  const DataType type = net.pick({DataType::uint8, DataType::int8});
  return {nullptr, net.number(scale), net.constant(net.tensor({}, 0, 0, type))};
}

Quantized quantized(Network& net, Value* real, float scale) {
  Quantized result = with_levels(net, scale);
  result.bytes = net.op("QuantizeLinear", {real, result.scale, result.zero});
  return result;
}

Quantized fed_bytes(Network& net, const Shape& shape) {
  Quantized x = with_levels(net, 0.02F);
  x.bytes = net.input(net.tensor(shape, 0, 0, x.zero->fact.type));
  return x;
}

/// Dense, pointwise, 3x3 or depthwise, and of the input's shape.
Quantized layer(Network& net, const Quantized& x) {
  const int64_t channels = shape_of(x.bytes)[1], size = net.pick({1, 3}),
                groups = net.one_in(3) ? channels : 1;
  Value* weights = net.constant(net.tensor({channels, channels / groups, size, size}, 0, 0, DataType::int8));
  Quantized y = with_levels(net, 0.05F);
  y.bytes = net.op("QLinearConv",
                   {x.bytes, x.scale, x.zero, weights, net.number(0.001F),
                    net.constant(scalar_tensor(int8_t{0})), y.scale, y.zero},
                   {{"group", groups}, {"pads", List(4, size / 2)}});
  return y;
}

/// As onnxruntime's quantiser leaves it, with the sigmoid rounded on its way.
Quantized quantized_silu(Network& net, const Quantized& x) {
  Value* real = x.real(net);
  const Quantized gate = quantized(net, net.op("Sigmoid", {real}), 1.0F / 255);
  return quantized(net, net.op("Mul", {real, gate.real(net)}), 0.03F);
}

Shape some_images(Network& net) {
  return {net.between(1, 2), 1 + some_size(net, 40), net.between(1, 6), net.between(1, 6)};
}

TEST(IntegerFusion, AProductTakesItsActivationAndItsResidual) {
  for_seeds(40, [](Network& net) {
    const Quantized x = fed_bytes(net, some_images(net));
    Quantized y = layer(net, x);
    for (int64_t i = net.between(0, 2); i > 0; --i) y = quantized_silu(net, y);
    Value* sum =
        net.one_in(2) ? net.op("Add", {x.real(net), y.real(net)}) : net.op("Add", {y.real(net), x.real(net)});
    net.output(quantized(net, net.one_in(2) ? net.op("Relu", {sum}) : sum, 0.04F).bytes);
    auto steps = expect_as_reference(net);
    for (const char* kernel : {"int8.table", "requantize", "quantize", "dequantize", "reference"})
      EXPECT_EQ(steps[kernel], 0) << kernel;
  });
}

TEST(IntegerFusion, BytesWithAnotherUseStay) {
  for_seeds(20, [](Network& net) {
    const Quantized x = fed_bytes(net, some_images(net)), y = layer(net, x),
                    activated = quantized_silu(net, y);
    net.output(y.bytes);
    net.output(quantized(net, net.op("Add", {y.real(net), x.real(net)}), 0.04F).bytes);
    net.output(activated.bytes);
    auto steps = expect_as_reference(net);
    EXPECT_EQ(steps["int8.table"], 1);
    EXPECT_EQ(steps["requantize"], 1);
  });
}

TEST(IntegerFusion, AResidualThatMayBroadcastIsAddedApart) {
  Network net;
  Quantized other = with_levels(net, 0.02F);
  other.bytes =
      net.input(net.tensor({1, 5, 1, 3}, 0, 0, other.zero->fact.type), Dims{1, 5, Dim::unknown(), 3});
  const Quantized y = layer(net, fed_bytes(net, {1, 5, 4, 3}));
  net.output(quantized(net, net.op("Add", {y.real(net), other.real(net)}), 0.04F).bytes);
  EXPECT_EQ(expect_as_reference(net)["requantize"], 1);
}

TEST(ByteMap, StandsForAnyFormulaOfOneTensorAndNumbers) {
  for_seeds(60, [](Network& net) {
    std::vector<Value*> values{fed_bytes(net, {net.between(1, 3), some_size(net, 300)}).real(net)};
    for (int64_t i = net.between(1, 6); i > 0; --i) {
      Value* last = values.back();
      Value* other = net.one_in(2) ? values[net.between(0, std::ssize(values) - 1)]
                                   : net.constant(net.pick<Shape>({{}, {1}, {1, 1}}), 0.5F, 2);
      switch (net.between(0, 3)) {
        case 0:
          values.push_back(net.op(net.pick({"Tanh", "Sin", "Softplus", "Floor", "Neg"}), {last}));
          break;
        case 1:
          values.push_back(net.op("Clip", {last, net.number(-1), net.number(1.5F)}));
          break;
        default:
          values.push_back(net.op(net.pick({"Add", "Sub", "Mul"}),
                                  net.one_in(2) ? std::vector{last, other} : std::vector{other, last}));
      }
    }
    net.output(quantized(net, values.back(), 0.02F).bytes);
    auto steps = expect_as_reference(net);
    EXPECT_EQ(steps["int8.table"], 1);
    EXPECT_EQ(steps["quantize"] + steps["dequantize"], 0);
  });
}

TEST(ByteMap, LeavesConstantsThatVaryOrAddAxes) {
  for (const Shape& shape : {Shape{7}, Shape{1, 1, 1}}) {
    Network net;
    net.output(
        quantized(net, net.op("Add", {fed_bytes(net, {3, 7}).real(net), net.constant(shape, -1, 1)}), 0.02F)
            .bytes);
    EXPECT_EQ(expect_as_reference(net)["int8.table"], 0);
  }
}

TEST(IntegerFusion, ASplitOfChannelsStaysInBytes) {
  Network net;
  const Quantized x = fed_bytes(net, {1, 12, 5, 5});
  for (Value* part : net.node("Split", {x.real(net), net.list({4, 8})}, {{"axis", int64_t{1}}}, 2)->outputs)
    net.output(layer(net, {net.op("QuantizeLinear", {part, x.scale, x.zero}), x.scale, x.zero}).bytes);
  auto steps = expect_as_reference(net);
  EXPECT_EQ(steps["quantize"] + steps["dequantize"] + steps["int8.table"], 0);
}

}  // namespace
}  // namespace plait::testing
