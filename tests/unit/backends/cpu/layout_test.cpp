// The operators between the convolutions of less usual networks: they agree with the reference, and keep
// images channels-last.
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

Value* floats(Network& net, const std::vector<float>& values) {
  const Tensor tensor(DataType::float32, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.values<float>().begin());
  return net.constant(tensor);
}

TEST(Resize, SamplesNearestAndLinearInEveryCoordinateSystem) {
  for_seeds(200, [](Network& net) {
    Shape shape{net.between(1, 2), some_size(net, 40), net.between(1, 9)};
    if (!net.one_in(4)) shape.push_back(net.between(1, 9));
    const bool channels_last = net.one_in(4);
    List sizes = to_list(shape);
    std::vector<float> scales(shape.size(), 1);
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      sizes[axis - (channels_last ? 1 : 0)] = net.between(1, 20);
      scales[axis - (channels_last ? 1 : 0)] = net.pick({1.0F, 1.5F, 2.0F, 3.3F});
    }
    const Settings settings = {
        {"mode", net.pick({"nearest", "linear"})},
        {"nearest_mode", net.pick({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})},
        {"exclude_outside", net.between(0, 1)},
        {"coordinate_transformation_mode", net.pick({"half_pixel", "half_pixel_symmetric",
                                                     "pytorch_half_pixel", "align_corners", "asymmetric"})}};
    Value* x = images(net, shape);
    const bool by_size = net.one_in(2);
    Value* y = net.op(
        "Resize", {x, nullptr, by_size ? nullptr : floats(net, scales), by_size ? net.list(sizes) : nullptr},
        settings);
    if (shape_of(y) != shape) return expect_kernel(net, y, "resize");
    net.output(y);  // which may be a view
    expect_as_reference(net);
  });
}

TEST(Resize, TakesEveryFilterAlongAnyAxes) {
  for_seeds(200, [](Network& net) {
    Shape shape(net.between(1, 5));
    for (int64_t& size : shape) size = some_size(net, shape.size() < 4 ? 24 : 6);
    List sizes = to_list(shape);
    for (int64_t& size : sizes) size = net.one_in(2) ? size : net.between(1, 2 * size);
    sizes[net.between(0, std::ssize(shape) - 1)] = shape.size() < 4 ? 49 : 13;
    const std::string mode = net.pick({"nearest", "linear", "cubic", "cubic"});
    const Settings settings = {
        {"mode", mode},
        {"antialias", mode == "nearest" ? 0 : net.between(0, 1)},
        {"exclude_outside", net.between(0, 1)},
        {"coordinate_transformation_mode", net.pick({"half_pixel", "align_corners", "asymmetric"})}};
    expect_kernel(net, net.op("Resize", {operand(net, shape), nullptr, nullptr, net.list(sizes)}, settings),
                  "resize");
  });
}

TEST(GroupNorm, TakesChannelsFirstOrLast) {
  for_seeds(100, [](Network& net) {
    const int64_t groups = net.between(1, 4), channels = groups * some_size(net, 17);
    Shape shape{net.between(1, 2), channels, net.one_in(10) ? 700 : net.between(3, 20)};
    if (net.one_in(2)) shape.push_back(net.between(1, 4));
    const std::vector inputs{images(net, shape), operand(net, {channels}), net.constant({channels}, -1, 1)};
    expect_kernel(net,
                  net.one_in(2)
                      ? net.op("InstanceNormalization", inputs, {{"epsilon", 0.01F}})
                      : net.op("GroupNormalization", inputs, {{"num_groups", groups}, {"epsilon", 0.01F}}),
                  "group_norm");
  });
}

TEST(Where, TakesAnyTypeAndLayout) {
  for_seeds(150, [](Network& net) {
    Shape shape(net.between(0, 3));
    for (int64_t& size : shape) size = some_size(net, 40);
    const auto some_shape = [&] { return net.one_in(2) ? shape : narrowed(net, shape); };
    const DataType type = net.pick({DataType::float32, DataType::int64, DataType::int16, DataType::int8});
    Value* condition = net.input(net.tensor(some_shape(), 0, 1, DataType::boolean));
    expect_kernel(
        net, net.op("Where", {condition, operand(net, some_shape(), type), operand(net, some_shape(), type)}),
        "select");
  });
}

TEST(Pad, TakesEveryModeAndAmount) {
  for_seeds(200, [](Network& net) {
    const Shape shape{net.between(1, 2), some_size(net, 20), net.between(2, 6), net.between(2, 6)};
    List pads(8);
    for (int64_t& amount : pads) amount = net.one_in(2) ? 0 : net.one_in(10) ? 7 : net.between(1, 2);
    if (net.one_in(2)) pads[net.between(0, 1) * 4 + net.between(2, 3)] = -1;
    net.output(net.op("Pad", {images(net, shape), net.list(pads), net.one_in(2) ? net.number(1.5F) : nullptr},
                      {{"mode", net.pick({"constant", "reflect", "edge", "wrap"})}}));
    expect_as_reference(net);
  });
}

TEST(Pooling, TakesTheGlobalMaximum) {
  for_seeds(20, [](Network& net) {
    Value* x = images(net, {net.between(1, 3), some_size(net, 70), net.between(2, 9), net.between(1, 9)});
    expect_kernel(net, net.op("GlobalMaxPool", {x}), "reduce");
  });
}

TEST(Elementwise, ScalesAndShiftsByConstantsInOneStep) {
  for_seeds(40, [](Network& net) {
    const Shape shape{net.between(1, 3), some_size(net, 40), net.between(1, 5), net.between(1, 9)};
    const Shape constants = narrowed(net, shape);
    Value* scaled = net.op("Mul", {net.constant(constants, -2, 2), images(net, shape)});
    net.output(net.op("Add", {scaled, net.constant(constants, -2, 2)}));
    EXPECT_EQ(expect_as_reference(net)["elementwise"], 1);
  });
}

TEST(Elementwise, SquaresByMultiplying) {
  Network net;
  expect_kernel(net, net.op("Pow", {images(net, {2, 9, 3, 5}), net.number(2)}), "elementwise");
}

/// What lies between two convolutions.
class BetweenConvolutions : public ::testing::Test {
 protected:
  std::map<std::string_view, int> steps_with(Value* features) {
    net.output(net.op("GlobalAveragePool", {net.conv(features, 8, 3)}));
    auto steps = expect_as_reference(net);
    EXPECT_EQ(steps["reference"], 0);
    return steps;
  }

  Network net;
  Value* x = net.conv(net.input({2, 3, 6, 7}), 20, 2);
  const Shape shape = shape_of(x);
};

TEST_F(BetweenConvolutions, ResizeNeedsNoCopy) {
  EXPECT_EQ(
      steps_with(net.op("Resize", {x, nullptr, floats(net, {1, 1, 2, 2})}, {{"mode", "linear"}}))["copy"], 0);
}

TEST_F(BetweenConvolutions, AChannelShuffleIsOneCopy) {
  Value* groups = net.transpose(net.reshape(x, {2, 2, 10, shape[2], shape[3]}), {0, 2, 1, 3, 4});
  EXPECT_EQ(steps_with(net.reshape(groups, to_list(shape)))["copy"], 1);
}

TEST(ChannelShuffle, TakesAnyGroupsAndWidth) {
  for_seeds(30, [](Network& net) {
    const int64_t groups = net.between(2, 4), width = net.between(1, 40);
    Value* x = net.reshape(net.input({3, groups * width}), {3, groups, width});
    net.output(net.reshape(net.transpose(x, {0, 2, 1}), {3, groups * width}));
    expect_as_reference(net);
  });
}

TEST(Transpose, DealsShortPixelsOutToPlanes) {
  for_seeds(40, [](Network& net) {
    net.output(
        net.transpose(net.input({net.between(1, 2), net.between(1, 90), net.between(2, 3)}), {0, 2, 1}));
    expect_as_reference(net);
  });
}

TEST(Transpose, TakesATensorBeyondTheCache) {
  for_seeds(2, [](Network& net) {
    net.output(net.transpose(net.input({2, net.between(510, 530), 523}), {0, 2, 1}));
    expect_as_reference(net);
  });
}

TEST_F(BetweenConvolutions, ReflectionCopiesTheInsideAndFourBorders) {
  EXPECT_EQ(steps_with(net.op("Pad", {x, net.list({0, 0, 1, 1, 0, 0, 1, 1})}, {{"mode", "reflect"}}))["copy"],
            5);
}

TEST_F(BetweenConvolutions, NormalisingTheChannelsNeedsNoCopy) {
  const auto mean = [&](Value* value) { return net.op("ReduceMean", {value, net.list({1})}); };
  Value* centred = net.op("Sub", {x, mean(x)});
  Value* variance = mean(net.op("Pow", {centred, net.number(2)}));
  auto steps =
      steps_with(net.op("Div", {centred, net.op("Sqrt", {net.op("Add", {variance, net.number(1e-3F)})})}));
  EXPECT_EQ(steps["layer_norm"], 1);
  EXPECT_EQ(steps["copy"], 0);
}

}  // namespace
}  // namespace plait::testing
