// plugins/example against the reference kernels.
#include <gtest/gtest.h>

#include <thread>

#include "unit/backends/plugin/support/net.hpp"

namespace plait::test {
namespace {

class Example : public ::testing::Test {
  void SetUp() override { load_plugin(PLAIT_EXAMPLE_PLUGIN); }
};

TEST_F(Example, RunsReluAtEveryWidth) {
  expect_offloaded_at_every_width("example", [](Net& net, int64_t channels, int64_t width) {
    net.op("Relu", {net.input({2, channels, width})});
  });
}

TEST_F(Example, RunsAddAtEveryWidth) {
  expect_offloaded_at_every_width("example", [](Net& net, int64_t channels, int64_t width) {
    std::string sum = net.op("Add", {net.input({2, channels, width}), net.input({2, channels, width})});
    sum = net.op("Add", {net.input({channels, 1}), sum});
    sum = net.op("Add", {sum, net.constant({channels, width})});
    sum = net.op("Add", {sum, net.constant(List{})});
    net.op("Add", {sum, sum});
  });
}

TEST_F(Example, RunsPoolingAtEveryWidth) {
  for (const std::string op : {"MaxPool", "AveragePool", "LpPool"}) {
    SCOPED_TRACE(op);
    expect_offloaded_at_every_width("example", [&](Net& net, int64_t channels, int64_t width) {
      const std::string x = net.input({1, channels, 3, width});
      net.output(net.op(op, {x}, {{"kernel_shape", List{2, 3}}, {"pads", List{0, 1, 1, 1}}}));
      net.output(net.op(op, {x},
                        {{"kernel_shape", List{3, 2}}, {"strides", List{2, 3}}, {"auto_pad", "SAME_LOWER"}}));
      net.output(net.op(op, {net.input({2, channels, width})},
                        {{"kernel_shape", List{2}}, {"dilations", List{2}}, {"pads", List{0, 2}}}));
      net.op("Global" + op, {x});
    });
  }
}

TEST_F(Example, CountsPaddingButNotTheOverhangOfCeilMode) {
  expect_offloaded_at_every_width("example", [](Net& net, int64_t channels, int64_t width) {
    net.op("AveragePool", {net.input({1, channels, 4, width})},
           {{"kernel_shape", List{3, 3}},
            {"strides", List{2, 2}},
            {"pads", List{1, 1, 1, 1}},
            {"ceil_mode", 1},
            {"count_include_pad", 1}});
  });
}

// With no guard, so that the threads' buffers share pooled arenas and streams, and plans are evicted.
TEST_F(Example, ServesChangingShapesAroundACpuNodeFromTwoThreads) {
  const auto build = [](int64_t width) {
    Net net;
    const std::string weights = net.weights({3, 3, 1, 1});
    const std::string x = net.op("Relu", {net.input({1, 3, 2, width})});
    net.op("Add", {net.op("Conv", {x, weights}), x});
    return net;
  };
  const Model cpu = build(1).load({.optimize = false});
  const Model mixed = build(1).load({.device = {"example", "cpu"}});
  const auto sweep = [&] {
    for (int64_t step = 0; step < 100; ++step) {
      const Net net = build(1 + step % 40);
      expect_close(net.run(mixed), net.run(cpu));
    }
  };
  std::thread other(sweep);
  sweep();
  other.join();
  for (const Placement& placement : mixed.placement())
    EXPECT_EQ(placement.device, placement.op == "Conv" ? "cpu" : "example");
}

}  // namespace
}  // namespace plait::test
