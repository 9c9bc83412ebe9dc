// plugins/acl on the real Arm Compute Library, against plait's own kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "unit/backends/plugin/support/net.hpp"

namespace plait::test {
namespace {

class Acl : public ::testing::Test {
  void SetUp() override { load_plugin(PLAIT_ACL_PLUGIN); }
};

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

void at_every_width(const std::function<void(Net&, int64_t channels, int64_t width)>& build, int steps = 0) {
  expect_offloaded_at_every_width("acl", build, steps);
}

std::string conv(Net& net, const std::string& x, const List& kernel, const Settings& settings = {}) {
  return net.op("Relu", {net.op("Conv", {x, net.weights(kernel), net.constant({kernel[0]})}, settings)});
}

/// Version 1.1, with 1001 classes and seeded weights.
Net squeezenet() {
  Net net;
  std::string x = conv(net, net.input({1, 3, 224, 224}), {64, 3, 3, 3}, {{"strides", List{2, 2}}});
  int64_t channels = 64;
  for (int fire = 0; fire < 8; ++fire) {
    if (fire == 0 || fire == 2 || fire == 4)
      x = net.op("MaxPool", {x}, {{"kernel_shape", List{3, 3}}, {"strides", List{2, 2}}});
    const int64_t squeezed = 16 * (fire / 2 + 1), expanded = 4 * squeezed;
    x = conv(net, x, {squeezed, channels, 1, 1});
    const std::string narrow = conv(net, x, {expanded, squeezed, 1, 1});
    const std::string wide = conv(net, x, {expanded, squeezed, 3, 3}, {{"pads", List{1, 1, 1, 1}}});
    x = net.op("Concat", {narrow, wide}, {{"axis", 1}});
    channels = 2 * expanded;
  }
  x = conv(net, x, {1001, channels, 1, 1});
  x = net.op("AveragePool", {x}, {{"kernel_shape", List{13, 13}}});
  net.op("Reshape", {x, net.list({-1, 1001})});
  return net;
}

TEST_F(Acl, RunsAllOfSqueezeNetWithWholeCanaries) {
  const Net net = squeezenet();
  const Model model = load_guarded(net, "acl");
  const Outputs found = net.run(model);
  ASSERT_EQ(found[0].size(), 1001);
  expect_close(found, net.run(net.load({})));
  EXPECT_EQ(model.placement().size(), 65);
  for (const Placement& placement : model.placement()) EXPECT_EQ(placement.device, "acl") << placement.node;
}

TEST_F(Acl, TheGuardCatchesSqueezeNetsPoolWhenPaddingIsIgnored) {
  Net net;
  net.op("AveragePool", {net.input({1, 1001, 13, 13})}, {{"kernel_shape", List{13, 13}}});
  expect_offloaded(net, "acl");
  expect_close(net.run(net.load({.device = {"acl"}, .strict = true})), net.run(net.load({})));
  load_plugin(PLAIT_CARELESS_PLUGIN);
  EXPECT_PRED2(has, device_error([&] { net.run(load_guarded(net, "careless")); }),
               "node 'AveragePool0' (AveragePool) wrote 12 bytes past the end of its buffer of 4004 bytes");
}

TEST_F(Acl, ConvolvesAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    const std::string x = net.input({2, channels, 2, width});
    const std::string padded = net.op("Pad", {x, net.list({0, 0, 1, 2, 0, 0, 0, 1})});
    const std::string y = conv(net, padded, {3, channels, 2, 3}, {{"strides", List{1, 2}}});
    net.output(net.op("Conv", {y, net.weights({channels, 3, 1, 1})}));
    net.op("Conv", {y, net.weights({2, 3, 2, 2})}, {{"dilations", List{1, 2}}, {"auto_pad", "SAME_UPPER"}});
  });
}

TEST_F(Acl, ConvolvesDepthwiseAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    // Between products, whose tensors must keep their pixels evenly spaced.
    const std::string x = conv(net, net.input({1, 2, 3, width}), {channels, 2, 1, 1});
    net.output(conv(net, x, {channels, 1, 3, 3}, {{"group", channels}, {"pads", List{1, 1, 1, 1}}}));
    const std::string y = net.op("Conv", {x, net.weights({2 * channels, 1, 2, 3})},
                                 {{"group", channels}, {"pads", List{1, 2, 0, 1}}, {"strides", List{1, 2}}});
    conv(net, y, {2, 2 * channels, 1, 1});
  });
}

TEST_F(Acl, RunsDenseLayersAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    const std::string x = net.input({1 + width % 3, channels});
    const std::string y =
        net.op("Gemm", {x, net.weights({width, channels}), net.constant({width})}, {{"transB", 1}});
    net.op("MatMul", {net.op("Relu", {y}), net.weights({width, channels})});
  });
}

TEST_F(Acl, PoolsAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    // The Relu leaves windows of zeros, whose root the L2 pooling must get right.
    const std::string x = net.input({1 + width % 2, channels, 2, width}), positive = net.op("Relu", {x});
    const Settings window{{"kernel_shape", List{2, 3}}, {"pads", List{0, 1, 1, 1}}};
    Settings counting = window, overhanging = window;
    counting.emplace_back("count_include_pad", 1);
    overhanging.insert(overhanging.end(), {{"strides", List{2, 2}}, {"ceil_mode", 1}});
    net.output(net.op("AveragePool", {x}, counting));
    net.output(net.op("LpPool", {positive}, window));
    for (const std::string op : {"MaxPool", "AveragePool", "LpPool"}) {
      net.output(net.op(op, {x}, overhanging));
      net.output(net.op("Global" + op, {x}));
    }
    net.op("MaxPool", {x}, window);
  });
}

TEST_F(Acl, AddsAndTakesMaximaAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    const List shape{2, channels, 1, width};
    // The first is in ONNX's order, and the second has its channels last.
    const std::string planes = net.input(shape);
    const std::string pixels = net.op("MaxPool", {planes}, {{"kernel_shape", List{1, 1}}});
    for (const std::string op : {"Add", "Max"}) {
      net.output(net.op(op, {net.input({channels, 1, 1}), net.op(op, {planes, net.input(shape)})}));
      net.output(net.op(op, {net.op(op, {pixels, net.constant({width})}), planes}));
    }
    net.op("Relu", {net.op("Max", {net.constant(List{}), pixels})});
  });
}

TEST_F(Acl, JoinsAndReshapesAtEveryWidth) {
  at_every_width([](Net& net, int64_t channels, int64_t width) {
    const List shape{1, channels, 2, width};
    const std::string planes = net.input(shape);
    const std::string pixels = net.op("MaxPool", {net.input(shape)}, {{"kernel_shape", List{1, 1}}});
    const Settings axis{{"axis", width % 8 - 4}};
    net.output(net.op("Concat", {planes, net.input(shape)}, axis));
    net.output(net.op("Concat", {planes, pixels, net.constant(shape)}, axis));
    net.output(net.op("Flatten", {pixels}));
    net.op("Reshape", {planes, net.list({width, -1, channels})});
  });
}

template <class T>
std::string scalar(Net& net, T value) {
  return net.constant(Tensor::borrow(data_type_of<T>, List{}, &value));
}

/// A value, followed by a scale and a zero point for it.
Names quantized(Net& net, const std::string& value, float scale, uint8_t zero) {
  return {value, scalar(net, scale), scalar(net, zero)};
}

/// The inputs of QLinearConv or QLinearMatMul, with a scale that spreads a sum of `depth` products over
/// uint8.
Names product(Net& net, const List& input, const List& weights, int64_t depth) {
  Names names = quantized(net, net.input(input, DataType::uint8), 0.02F, 120);
  for (const std::string& name :
       quantized(net, net.constant(net.random(weights, DataType::uint8)), 0.01F, 131))
    names.push_back(name);
  names.push_back(scalar(net, 0.03F * std::sqrt(static_cast<float>(depth))));
  names.push_back(scalar<uint8_t>(net, 110));
  return names;
}

// The library rescales in fixed point and rounds twice, so a result may be one step from ONNX's.
TEST_F(Acl, MultipliesUint8AtEveryWidth) {
  at_every_width(
      [](Net& net, int64_t channels, int64_t width) {
        const List image{1, channels, 2, width};
        const Settings padding{{"pads", List{1, 1, 1, 1}}};
        Names inputs = product(net, image, {3, channels, 3, 3}, 9 * channels);
        inputs.push_back(net.constant(net.random({3}, DataType::int32)));
        net.output(net.op("QLinearConv", inputs, padding));
        net.output(net.op("QLinearConv", product(net, {1, 3, 2, width}, {channels, 3, 1, 1}, 3)));
        net.output(net.op("QLinearConv", product(net, image, {channels, 1, 3, 3}, 9),
                          {padding[0], {"group", channels}}));
        net.op("QLinearMatMul", product(net, {1 + width % 3, channels}, {channels, width}, channels));
      },
      1);
}

TEST_F(Acl, TakesAConvolutionAndAPoolingThatAreSpelledInFloats) {
  Net net;
  const auto real = [&](const std::string& value, float scale) {
    return net.op("DequantizeLinear", quantized(net, value, scale, 128));
  };
  const std::string x = real(net.input({1, 4, 6, 7}, DataType::uint8), 0.02F);
  const std::string weights = real(net.constant(net.random({5, 4, 3, 3}, DataType::uint8)), 0.01F);
  std::string y = net.op("Conv", {x, weights}, {{"strides", List{1, 2}}, {"pads", List{1, 0, 1, 0}}});
  y = net.op("QuantizeLinear", quantized(net, y, 0.2F, 128));
  y = net.op("MaxPool", {real(y, 0.2F)}, {{"kernel_shape", List{2, 2}}});
  net.op("QuantizeLinear", quantized(net, y, 0.2F, 128));
  expect_offloaded(net, "acl", 1);
}

TEST_F(Acl, PoolsUint8AtEveryWidth) {
  const Settings window{{"kernel_shape", List{2, 3}}, {"pads", List{0, 1, 1, 1}}};
  at_every_width([&](Net& net, int64_t channels, int64_t width) {
    const std::string x = net.input({1, channels, 2, width}, DataType::uint8);
    net.op("Flatten", {net.op("Concat", {x, net.op("MaxPool", {x}, window)}, {{"axis", 1}})});
  });
  at_every_width(
      [&](Net& net, int64_t channels, int64_t width) {
        const std::string x = net.input({1, channels, 2, width}, DataType::uint8);
        const std::string mean =
            net.op("AveragePool", {net.op("DequantizeLinear", quantized(net, x, 0.5F, 100))}, window);
        net.output(net.op("QuantizeLinear", quantized(net, mean, 0.5F, 100)));
        // The same bytes, under another scale.
        const std::string whole =
            net.op("GlobalAveragePool", {net.op("DequantizeLinear", quantized(net, x, 0.2F, 128))});
        net.op("QuantizeLinear", quantized(net, whole, 0.15F, 90));
      },
      1);
}

void expect_declined(const Net& net, const std::string& reason) {
  const Model model = net.load({.device = {"acl"}});
  expect_close(net.run(model), net.run(net.load({.optimize = false})), 1);
  EXPECT_EQ(model.placement().back().device, "cpu");
  EXPECT_PRED2(has, model.placement().back().reason, reason);
  EXPECT_PRED2(has, device_error([&] { net.run(net.load({.device = {"acl"}, .strict = true})); }), reason);
}

TEST_F(Acl, DeclinesWhatTheLibraryCannotDo) {
  Net dilated, grouped, per_channel, overhanging;
  dilated.op("MaxPool", {dilated.input({1, 2, 5, 5})},
             {{"kernel_shape", List{2, 2}}, {"dilations", List{2, 2}}});
  expect_declined(dilated, "no dilated pooling");

  grouped.op("Conv", {grouped.input({1, 4, 3, 3}), grouped.weights({2, 2, 1, 1})}, {{"group", 2}});
  expect_declined(grouped, "no grouped convolution");

  Names inputs = product(per_channel, {1, 3, 2, 2}, {2, 3, 1, 1}, 3);
  const float scales[] = {0.01F, 0.02F};
  const uint8_t zeros[] = {128, 128};
  inputs[4] = per_channel.constant(Tensor::borrow(DataType::float32, List{2}, scales));
  inputs[5] = per_channel.constant(Tensor::borrow(DataType::uint8, List{2}, zeros));
  per_channel.op("QLinearConv", inputs);
  expect_declined(per_channel, "no per-channel scales");

  // Only the input's size shows this, so it is refused at the first run.
  overhanging.op("AveragePool", {overhanging.input({1, 2, 4, 4})},
                 {{"kernel_shape", List{3, 3}},
                  {"strides", List{2, 2}},
                  {"pads", List{1, 1, 1, 1}},
                  {"ceil_mode", 1},
                  {"count_include_pad", 1}});
  expect_declined(overhanging, "at node 'AveragePool0', the library cannot count the padding");
}

}  // namespace
}  // namespace plait::test
