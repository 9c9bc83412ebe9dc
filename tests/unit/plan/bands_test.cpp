// Chains of steps that run band by band. The tests pretend to a tiny cache, so that small images outgrow it.
#include "support/running.hpp"

namespace plait::testing {
namespace {

constexpr int64_t tiny_cache = 8192, vast_cache = int64_t{1} << 30;

Shape shape_of(const Value* value) { return value->fact.concrete_shape().value(); }

/// With `oversized`, some windows lie wholly in the padding.
Settings some_window(Network& net, int64_t kernel, bool oversized) {
  List pads(4);
  for (int64_t& pad : pads) pad = net.between(0, oversized && net.one_in(4) ? kernel + 2 : kernel - 1);
  return {{"kernel_shape", List{kernel, kernel}},
          {"strides", List{net.pick({1, 1, 1, 2, 3}), 1}},
          {"dilations", List{net.pick({1, 1, 2}), 1}},
          {"pads", pads}};
}

Value* some_layer(Network& net, Value* x) {
  const Shape shape = shape_of(x);
  const int64_t channels = shape[1], kernel = net.pick({1, 2, 3});
  if (net.one_in(4)) {
    Settings window = some_window(net, kernel, false);
    window.emplace_back("ceil_mode", net.between(0, 1));
    if (net.one_in(2)) return net.op("MaxPool", {x}, window);
    window.emplace_back("count_include_pad", net.between(0, 1));
    return net.op("AveragePool", {x}, window);
  }
  if (net.one_in(4)) {
    Value* scaled = net.op("Mul", {x, net.input({shape[0], channels, 1, 1})});
    return net.conv(scaled, net.between(4, 12));
  }
  const int64_t groups = net.one_in(2) ? channels : 1, filters = groups > 1 ? channels : net.between(4, 9);
  Settings window = some_window(net, kernel, true);
  window.emplace_back("group", groups);
  Value* weights =
      net.weights({filters, channels / groups, kernel, kernel}, channels / groups * kernel * kernel);
  Value* y = net.op("Conv", {x, weights, net.constant({filters}, -1, 1)}, window);
  if (net.one_in(4)) {
    const Shape out = shape_of(y);
    y = net.op("Add", {y, net.transpose(net.input({out[0], out[2], out[3], out[1]}), {0, 3, 1, 2})});
  }
  return net.one_in(2) ? net.op(net.pick({"Relu", "Tanh"}), {y}) : y;
}

int banded_steps(const Network& net) {
  return expect_as_reference(net.graph, {net.inputs}, tiny_cache)["bands"];
}

TEST(Bands, AnyChainGivesTheBitsOfItsStepsInTurn) {
  int banded = 0, chains = 0;
  for_seeds(80, [&](Network& net) {
    ++chains;
    Value* x = net.input({net.between(1, 2), net.between(3, 10), net.between(40, 150), net.between(7, 9)});
    for (int64_t layers = net.between(2, 10); layers > 0 && shape_of(x)[2] > 8 && shape_of(x)[3] > 3;
         --layers) {
      x = some_layer(net, x);
      if (net.one_in(10)) net.output(x);
    }
    net.output(x);
    banded += banded_steps(net) > 0 ? 1 : 0;
    const Tensors found = run(*tuned_program(net.graph, plain_machines(tiny_cache).front()), net.inputs);
    const Tensors expected = run(*tuned_program(net.graph, plain_machines(vast_cache).front()), net.inputs);
    for (size_t i = 0; i < found.size(); ++i) EXPECT_EQ(difference(found[i], expected[i], 0), "");
  });
  EXPECT_GE(banded, chains * 5 / 8);
}

class Bottleneck : public ::testing::Test {
 protected:
  Value* depthwise(Value* x) {
    const int64_t channels = shape_of(x)[1];
    return net.op("Conv", {x, net.weights({channels, 1, 3, 3}, 9)},
                  {{"group", channels}, {"pads", List(4, 1)}});
  }

  Network net;
  Value* narrow = net.op("Neg", {net.transpose(net.input({2, 40, 9, 4}), {0, 3, 1, 2})});
};

TEST_F(Bottleneck, IsOneStepWithItsResidual) {
  net.output(net.op("Add", {narrow, net.conv(depthwise(net.conv(narrow, 16)), 4)}));
  auto steps = expect_as_reference(net.graph, {net.inputs}, tiny_cache);
  EXPECT_EQ(steps["bands"], 1);
  EXPECT_EQ(steps["conv.direct"] + steps["conv.depthwise"], 0);
}

TEST_F(Bottleneck, ThatFitsTheCacheRunsInTurn) {
  net.output(net.conv(depthwise(net.conv(narrow, 16)), 4));
  EXPECT_EQ(expect_as_reference(net.graph, {net.inputs}, vast_cache)["bands"], 0);
}

TEST_F(Bottleneck, KeepsAnImageThatHasASecondReader) {
  Value* wide = net.conv(narrow, 16);
  net.output(net.op("Mul", {wide, depthwise(wide)}));
  EXPECT_EQ(banded_steps(net), 0);
}

TEST(Bands, NeverOverwriteAPaddedCopyThatIsTooSmallToJoinThem) {
  Network net;
  Value* x = net.conv(net.input({1, 1, 40, 8}), 12, 5);
  for (int i = 0; i < 2; ++i) x = net.op("MaxPool", {x}, {{"kernel_shape", List{2, 1}}});
  net.output(x);
  auto steps = expect_as_reference(net.graph, {net.inputs}, 2 * tiny_cache);
  EXPECT_EQ(steps["conv.pad"], 1);
  EXPECT_EQ(steps["bands"], 1);
}

}  // namespace
}  // namespace plait::testing
