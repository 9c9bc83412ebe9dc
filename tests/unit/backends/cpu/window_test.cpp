// The CPU's convolutions and pooling against the reference kernels, on seeded random shapes.
#include <cmath>

#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

struct Geometry {
  Shape image;
  List kernel, strides, dilations, pads;

  Settings settings() const {
    return {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }
};

Geometry plain(int64_t height, int64_t width, int64_t kernel, int64_t pad) {
  return {{height, width}, {kernel, kernel}, {1, 1}, {1, 1}, List(4, pad)};
}

/// In one or two dimensions. With `oversized`, some windows lie wholly in the padding.
Geometry some_geometry(Network& net, int64_t most, bool oversized = true) {
  const size_t axes = net.pick({1, 2, 2, 2});
  Geometry geometry{.pads = List(2 * axes)};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t kernel = net.pick({1, 2, 3, 3, 4, 5, 7}), dilation = net.pick({1, 1, 1, 2, 3});
    const int64_t span = (kernel - 1) * dilation + 1;
    const int64_t widest = oversized && net.one_in(4) ? span + 2 : kernel - 1;
    geometry.kernel.push_back(kernel);
    geometry.dilations.push_back(dilation);
    geometry.strides.push_back(net.pick({1, 1, 2, 2, 3}));
    const int64_t before = geometry.pads[axis] = net.between(0, widest);
    const int64_t after = geometry.pads[axes + axis] = net.between(0, widest);
    geometry.image.push_back(std::max({net.between(1, most), span - before - after, oversized ? 1 : span}));
  }
  return geometry;
}

Shape with_sizes(int64_t first, int64_t second, std::span<const int64_t> rest) {
  Shape shape = rest;
  shape.insert(0, second);
  shape.insert(0, first);
  return shape;
}

int64_t some_batch(Network& net) { return net.one_in(30) ? 0 : net.pick({1, 1, 2, 3}); }

Value* convolve(Network& net, Value* x, const Geometry& geometry, int64_t filters, int64_t groups = 1) {
  const int64_t channels = shape_of(x)[1] / groups;
  Settings settings = geometry.settings();
  settings.emplace_back("group", groups);
  Value* weights = net.weights(with_sizes(filters * groups, channels, geometry.kernel),
                               channels * element_count(geometry.kernel));
  return net.op("Conv", {x, weights, net.one_in(3) ? nullptr : net.constant({filters * groups}, -1, 1)},
                settings);
}

struct ConvCase {
  int64_t batch, channels, filters;  ///< the last two in each group
  Geometry geometry;
  int64_t groups = 1;
};

void expect_conv(Network& net, const ConvCase& size, std::string_view kernel) {
  Value* x = images(net, with_sizes(size.batch, size.channels * size.groups, size.geometry.image));
  expect_kernel(net, with_epilogue(net, convolve(net, x, size.geometry, size.filters, size.groups)), kernel);
}

void expect_convs(const std::vector<ConvCase>& cases, std::string_view kernel) {
  size_t next = 0;
  for_seeds(cases.size(), [&](Network& net) { expect_conv(net, cases[next++], kernel); });
}

TEST(Conv, DirectTakesAnyWindowAndGroups) {
  for_seeds(150, [](Network& net) {
    Geometry geometry = some_geometry(net, 9);
    if (geometry.kernel == List{3, 3}) geometry.strides[0] = 2;  // which Winograd does not take
    const int64_t groups = net.pick({1, 1, 2, 3});
    const int64_t channels = some_size(net, 20), filters = some_size(net, 70 / groups);
    expect_conv(net,
                {some_batch(net), channels, channels == filters ? filters + 1 : filters, geometry, groups},
                "conv.direct");
  });
}

TEST(Conv, DirectCrossesEveryBlock) {
  Geometry strided = plain(7, 6, 3, 1);
  strided.strides = {2, 2};
  expect_convs({{1, 530, 270, plain(3, 5, 1, 0)},
                {2, 300, 19, plain(4, 4, 2, 1)},
                {1, 70, 290, strided},
                {1, 9, 33, plain(23, 19, 5, 2)},
                {3, 17, 9, plain(20, 15, 1, 0), 2},
                {1, 1100, 5, plain(1, 2, 1, 0)}},
               "conv.direct");
}

TEST(Conv, FewChannelsReadAPaddedCopy) {
  for_seeds(60, [](Network& net) {
    Geometry geometry = some_geometry(net, 30);
    geometry.kernel.back() = net.pick({2, 4, 5, 7});
    geometry.dilations.back() = 1;
    geometry.image.back() += 6;
    expect_conv(net, {some_batch(net), net.between(1, 4), some_size(net, 20), geometry}, "conv.pad");
  });
}

TEST(Conv, WinogradTakesRaggedTilesAndAnyPadding) {
  for_seeds(24, [](Network& net) {
    Geometry geometry = plain(net.between(13, 17), net.between(13, 17), 3, 0);
    for (int64_t& pad : geometry.pads) pad = net.pick({0, 1, 1, 1, 2, 4});
    expect_conv(net, {net.pick({1, 1, 2}), net.between(30, 35), net.between(15, 34), geometry},
                "conv.winograd");
  });
}

TEST(Conv, WinogradCrossesEveryBlock) {
  expect_convs({{1, 131, 67, plain(11, 12, 3, 1)},
                {1, 31, 17, plain(66, 63, 3, 1)},
                {20, 67, 16, plain(8, 7, 3, 1)},
                {2, 66, 17, plain(43, 44, 3, 1)},
                {1, 257, 258, plain(8, 8, 3, 1)}},
               "conv.winograd");
}

TEST(Conv, WinogradKeepsItsBitsWhereThreadsOutnumberPanels) {
  const unsigned before = pool_size();
  set_pool_size(16, 16);
  for_seeds(8, [](Network& net) {
    Value* const x = net.input({1, 70, 12, 12});
    net.output(
        net.op("Conv", {x, net.weights({net.between(40, 150), 70, 3, 3}, 630)}, {{"pads", List(4, 1)}}));
    // Its tiles are computed again, directly.
    if (net.one_in(2)) net.inputs[0].values<float>()[30] = 1e9F;
    for (const kernels::Machine& machine : plain_machines()) {
      const auto program = tuned_program(net.graph, machine);
      Census census;
      const Tensors alone = run(*program, net.inputs, {.threads = 1, .observer = &census});
      EXPECT_EQ(census.steps["conv.winograd"], 1);
      EXPECT_EQ(difference(run(*program, net.inputs, {.threads = 16})[0], alone[0], 0), "");
    }
  });
  set_pool_size(before, before);
}

TEST(Conv, DepthwiseTakesAnyWindow) {
  for_seeds(150, [](Network& net) {
    expect_conv(net, {some_batch(net), 1, 1, some_geometry(net, 17), 1 + some_size(net, 36)},
                "conv.depthwise");
  });
  expect_convs({{2, 1, 1, plain(30, 29, 3, 1), 133}}, "conv.depthwise");
}

TEST(Conv, NarrowGroupsShareAVector) {
  for_seeds(100, [](Network& net) {
    const int64_t width = net.pick({2, 4, 8, 16});
    Geometry geometry =
        net.one_in(2) ? some_geometry(net, 9) : plain(net.between(3, 6), net.between(3, 17), 3, 1);
    Value* x = images(net, with_sizes(some_batch(net), width * net.between(2, 5), geometry.image));
    net.output(with_epilogue(net, convolve(net, x, geometry, width, shape_of(x)[1] / width)));
    expect_as_reference(net);
  });
}

TEST(Conv, ANanStaysInItsGroup) {
  Network net;
  const Tensor image = net.tensor({1, 16, 3, 3});
  image.values<float>()[4] = NAN;
  net.output(convolve(net, net.input(image), plain(3, 3, 3, 1), 2, 8));
  const Tensor result = run(*tuned_program(net.graph), net.inputs)[0];
  for (size_t i = 0; i < result.size(); ++i) EXPECT_EQ(std::isnan(result.values<float>()[i]), i < 18) << i;
}

TEST(Conv, OneTapScalesItsInputAsItReads) {
  for_seeds(100, [](Network& net) {
    Geometry geometry = plain(net.between(1, 9), net.between(1, 9), 1, net.pick({0, 0, 0, 1}));
    geometry.strides[1] = net.pick({1, 1, 1, 2});
    const int64_t channels = some_size(net, 40);
    const Shape shape = with_sizes(net.between(1, 3), channels, geometry.image);
    const Shape per_channel{shape[0], channels, 1, 1};
    Value* x = nullptr;
    if (net.one_in(3)) {
      const auto statistic = [&] { return net.constant({channels}, 0.5F, 1.5F); };
      x = net.op("BatchNormalization",
                 {images(net, shape), statistic(), statistic(), statistic(), statistic()});
    } else if (net.one_in(2)) {
      x = net.op("Mul", {images(net, shape), operand(net, narrowed(net, per_channel))});
    } else {
      x = net.op("Mul",
                 {operand(net, per_channel), operand(net, net.one_in(2) ? shape : narrowed(net, shape))});
    }
    expect_kernel(net, with_epilogue(net, convolve(net, activated(net, x), geometry, some_size(net, 40))),
                  "conv.direct");
  });
}

TEST(Conv, AnEmptyImageWithPaddingGivesTheBias) {
  for (const int64_t kernel : {1, 2, 3}) {
    for (const int64_t groups : {1, 4}) {
      Network net;
      Value* x = net.op("Mul", {net.input({1, 4, 0, 5}), net.input({1, 4, 1, 1})});
      expect_kernel(net, convolve(net, x, plain(0, 5, kernel, 2), 1, groups),
                    groups == 1 ? "conv.direct" : "conv.depthwise");
    }
  }
}

TEST(Conv, HugeStridesAndPaddingCostNothing) {
  constexpr int64_t huge = INT32_MAX;
  const Geometry strided{{5, 6}, {3, 3}, {huge, huge}, {1, 1}, List(4, huge)};
  const Geometry dilated{{5, 6}, {3, 3}, {1, 1}, {huge, 1}, {huge, 1, huge, 1}};
  expect_convs({{1, 3, 5, strided}, {1, 20, 5, strided}, {1, 3, 5, dilated}}, "conv.direct");
  expect_convs({{1, 1, 1, strided, 9}, {1, 1, 1, dilated, 9}}, "conv.depthwise");
}

TEST(Conv, SamePaddingFollowsTheImageOfEachRun) {
  for (const char* mode : {"SAME_UPPER", "SAME_LOWER"}) {
    Network net;
    Value* x = net.input(net.tensor({1, 10, 1, 1}), Dims{1, 10, Dim::unknown(), Dim::unknown()});
    net.output(
        net.op("Conv", {x, net.weights({5, 10, 4, 3}, 120)}, {{"auto_pad", mode}, {"strides", List{2, 3}}}));
    auto steps = expect_as_reference(net.graph,
                                     {net.inputs, {net.tensor({1, 10, 7, 8})}, {net.tensor({1, 10, 6, 9})}});
    EXPECT_EQ(steps["conv.direct"], 1);
  }
}

TEST(Conv, SignalsTakeLongFiltersAndAreSharedOut) {
  const auto signal = [](int64_t length, int64_t kernel, int64_t stride, int64_t pad) {
    return Geometry{{length}, {kernel}, {stride}, {1}, {pad, pad}};
  };
  expect_convs({{1, 1, 258, signal(640, 256, 128, 0)},
                {2, 1, 35, signal(1700, 1024, 160, 512)},
                {1, 129, 70, signal(2, 3, 1, 1)},
                {1, 150, 130, signal(2, 3, 2, 1)}},
               "conv.direct");
  expect_convs({{2, 1, 1, signal(700, 31, 1, 15), 40}, {1, 1, 1, signal(1500, 5, 2, 2), 33}},
               "conv.depthwise");
}

void expect_conv_transpose(Network& net, const ConvCase& size) {
  Settings settings = size.geometry.settings();
  settings.emplace_back("group", size.groups);
  Shape image = size.geometry.image;
  List extra, wanted;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    image[axis] += size.geometry.pads[axis] + size.geometry.pads[image.size() + axis];
    extra.push_back(net.between(0, size.geometry.strides[axis] - 1));
    wanted.push_back(image[axis] * size.geometry.strides[axis] + net.between(0, 4));
  }
  if (net.one_in(2)) settings.emplace_back("output_padding", extra);
  if (net.one_in(5)) settings.emplace_back("output_shape", wanted);
  const int64_t channels = size.groups * size.channels, filters = size.groups * size.filters;
  const auto per_filter = [&] { return net.constant({filters}, 0.5F, 1.5F); };
  Value* y = net.op("ConvTranspose",
                    {images(net, with_sizes(size.batch, channels, image)),
                     net.weights(with_sizes(channels, size.filters, size.geometry.kernel), 4 * size.channels),
                     net.one_in(3) ? nullptr : per_filter()},
                    settings);
  if (net.one_in(3))
    y = net.op("BatchNormalization", {y, per_filter(), per_filter(), per_filter(), per_filter()});
  expect_kernel(net, with_epilogue(net, y), "conv.transposed");
}

TEST(ConvTranspose, TakesAnyWindowAndGroups) {
  for_seeds(120, [](Network& net) {
    Geometry geometry = some_geometry(net, 3, false);
    for (int64_t& size : geometry.image) size = std::min<int64_t>(size, 3);
    for (int64_t& pad : geometry.pads) pad = std::min<int64_t>(pad, 2);
    expect_conv_transpose(
        net, {some_batch(net), some_size(net, 9), some_size(net, 18), geometry, net.pick({1, 1, 2, 3})});
  });
}

TEST(ConvTranspose, LongRowsAreSummedInPieces) {
  for_seeds(3, [](Network& net) {
    expect_conv_transpose(net, {1, 19, 37, {{90}, {16}, {8}, {1}, {4, 4}}});
    expect_conv_transpose(net, {1, 5, 1, {{1, 2200}, {2, 3}, {2, 2}, {1, 1}, {0, 1, 0, 0}}});
  });
}

TEST(Conv, AScaleAndShiftAfterItsActivationTakeNoStep) {
  for_seeds(40, [](Network& net) {
    const int64_t channels = 1 + some_size(net, 20), groups = net.pick({int64_t{1}, channels});
    Value* y = convolve(net, images(net, {1, channels, 5, 6}), plain(5, 6, 2, 1), channels / groups, groups);
    y = net.op("Mul", {net.number(-1.75F), net.op(net.pick({"HardSwish", "Sigmoid", "LeakyRelu"}), {y})});
    net.output(net.one_in(3) ? y : net.op("Add", {y, net.number(0.25F)}));
    EXPECT_EQ(expect_as_reference(net)["elementwise"], 0);
  });
}

TEST(Conv, OtherArithmeticAfterItsActivationKeepsItsValues) {
  for_seeds(80, [](Network& net) {
    Value* y = activated(net, net.conv(net.input({1, 3, 4, 4}), 4));
    for (int64_t left = net.between(1, 4); left > 0; --left) {
      if (net.one_in(5)) net.output(y);
      const Shape shape = net.pick({Shape(), Shape(), Shape{1}, Shape{4}, Shape(5, 1)});
      y = net.op(net.pick({"Mul", "Add"}), {y, net.constant(shape, -2, 2)});
      if (net.one_in(4)) y = activated(net, y);
    }
    net.output(y);
    expect_as_reference(net);
  });
}

TEST(Pooling, TakesAnyWindow) {
  for_seeds(150, [](Network& net) {
    Geometry geometry = some_geometry(net, 12, false);
    if (geometry.kernel[0] == 1) geometry.image[0] += geometry.strides[0] = 2;  // or else it would be a view
    Settings settings = geometry.settings();
    settings.emplace_back("ceil_mode", net.between(0, 1));
    const bool is_max = net.one_in(2);
    if (!is_max) settings.emplace_back("count_include_pad", net.between(0, 1));
    Value* x = images(net, with_sizes(some_batch(net), some_size(net, 80), geometry.image));
    expect_kernel(net, net.op(is_max ? "MaxPool" : "AveragePool", {x}, settings), "pool");
  });
}

TEST(Pooling, WindowsThatLieInThePaddingAgreeToo) {
  for_seeds(40, [](Network& net) {
    const Geometry geometry = some_geometry(net, 4);
    Value* x = images(net, with_sizes(1, 5, geometry.image));
    net.output(net.op(net.pick({"MaxPool", "AveragePool"}), {x}, geometry.settings()));
    expect_as_reference(net);
  });
}

TEST(Pooling, MaximumKeepsNaNAndInfinities) {
  Network net;
  const Tensor x = net.tensor({1, 19, 9, 9});
  for (float& value : x.values<float>()) value = net.one_in(6) ? net.pick({NAN, INFINITY, -INFINITY}) : value;
  expect_kernel(net, net.op("MaxPool", {net.input(x)}, plain(9, 9, 2, 1).settings()), "pool");
}

}  // namespace
}  // namespace plait::testing
