// The CPU's element-wise kernels, sums, normalisations and copies against the reference kernels.
#include <bit>
#include <cmath>

#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

/// One axis is long, and now and then so long that the work is cut into several tasks.
Shape some_shape(Network& net, int64_t least_rank = 1) {
  Shape shape(net.between(least_rank, 4));
  for (int64_t& size : shape) size = net.one_in(60) ? 0 : net.between(1, 5);
  if (shape.empty()) return shape;
  const int64_t longest = net.one_in(12) ? 30000 / std::max<int64_t>(element_count(shape), 1) : 0;
  shape[net.between(0, std::ssize(shape) - 1)] = longest + some_size(net, 70);
  return shape;
}

TEST(Elementwise, BroadcastsOperandsOfAnyLayout) {
  for_seeds(300, [](Network& net) {
    const Shape shape = some_shape(net, 0);
    const std::string_view type = net.pick({"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"});
    Value* a = operand(net, type == "PRelu" || net.one_in(2) ? shape : narrowed(net, shape));
    const Shape other = net.one_in(3) ? shape : narrowed(net, shape);
    Value* b = net.one_in(4) ? net.constant(other, 0.5F, 2) : operand(net, other);
    expect_kernel(net, activated(net, net.op(type, {a, b})), "elementwise");
  });
}

TEST(Elementwise, BatchNormIsOneMultiplyAdd) {
  for_seeds(50, [](Network& net) {
    const Shape shape = some_shape(net, 2);
    const auto statistic = [&] { return net.constant({shape[1]}, 0.5F, 1.5F); };
    Value* y = net.op("BatchNormalization",
                      {operand(net, shape), statistic(), statistic(), statistic(), statistic()});
    expect_kernel(net, activated(net, y), "elementwise");
  });
}

const std::vector<float> special_values = {
    0.0F,  -0.0F, 1, -1, NAN, INFINITY, -INFINITY, 1e-30F, -1e-30F, 0x1.fffffep127F, -0x1.fffffep127F,
    88.7F, -87.3F};

Tensor tensor_of(const std::vector<float>& values, const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  std::copy(values.begin(), values.end(), tensor.values<float>().begin());
  return tensor;
}

/// Each element to within `relative` of its own size, or else to within `absolute`. NaN must stay NaN.
void expect_each_element(const Network& net, std::string_view kernel, double relative, double absolute) {
  const Tensor expected = run(*reference_program(net.graph), net.inputs)[0];
  const Tensor& x = net.inputs[0];
  for (const kernels::Machine& machine : plain_machines()) {
    Census census;
    const Tensor found = run(*tuned_program(net.graph, machine), net.inputs, {.observer = &census})[0];
    EXPECT_EQ(census.steps[kernel], 1);
    for (size_t i = 0; i < found.size(); ++i) {
      const double a = found.values<float>()[i], b = expected.values<float>()[i];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= std::max(relative * std::abs(b), absolute)) continue;
      FAIL() << fmt::format("on {}, {} of {} is {}, not {}", name_of(machine),
                            net.graph.nodes().back().op->name(), x.values<float>()[i % x.size()], a, b);
    }
  }
}

TEST(Elementwise, SpecialValuesMeetAsInTheReference) {
  const int64_t count = std::ssize(special_values);
  for (const char* type : {"Add", "Sub", "Mul", "Div", "Max", "Min"}) {
    Network net;
    net.output(net.op(type, {net.input(tensor_of(special_values, {count})),
                             net.input(tensor_of(special_values, {count, 1}))}));
    expect_each_element(net, "elementwise", 0, 0);
  }
}

TEST(Activation, TakesAnyLayout) {
  for_seeds(100, [](Network& net) {
    expect_kernel(net, net.op(net.pick({"Relu", "Tanh", "Exp"}), {operand(net, some_shape(net, 0))}),
                  "activation");
  });
}

/// Special values, a fine grid over the range in which the functions bend, and every exponent.
Tensor whole_range() {
  std::vector<float> values = special_values;
  for (int step = -6400; step <= 6400; ++step) values.push_back(static_cast<float>(step) / 61);
  for (uint32_t bits = 0x00800000; bits < 0x7F800000; bits += 0x001ABCDE) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return tensor_of(values, {std::ssize(values)});
}

TEST(Activation, IsAccurateOverItsWholeRange) {
  // Results near the smallest normal number may be flushed to zero.
  constexpr double flushed = 1e-36;
  // These end in a difference of numbers near 1, whose rounding does not shrink with the result.
  constexpr double cancelled = 3e-7;
  struct Case {
    std::string_view type;
    double absolute;
    Settings settings;
  };
  const Case cases[] = {{"Relu", 0},
                        {"Abs", 0},
                        {"Neg", 0},
                        {"Sqrt", 0},
                        {"Reciprocal", flushed},
                        {"LeakyRelu", flushed},
                        {"Exp", flushed},
                        {"Sigmoid", flushed},
                        {"Tanh", flushed},
                        {"Erf", flushed},
                        {"HardSigmoid", cancelled},
                        {"HardSwish", cancelled},
                        {"Gelu", cancelled},
                        {"Gelu", cancelled, {{"approximate", "tanh"}}}};
  for (const Case& function : cases) {
    Network net;
    const Tensor x = whole_range();
    if (function.type == "Gelu" && function.settings.empty()) {
      // The formula gives -infinity * 0 there, and the tuned kernel the limit, as the next test shows.
      std::replace(x.values<float>().begin(), x.values<float>().end(), -INFINITY, 0.0F);
    }
    net.output(net.op(function.type, {net.input(x)}, function.settings));
    expect_each_element(net, "activation", 1e-6, function.absolute);
  }
  Network net;
  Value* x = net.input(whole_range());
  net.output(net.op("Mul", {x, net.op("Sigmoid", {x})}));
  expect_each_element(net, "activation", 1e-6, 100 * flushed);
}

TEST(Activation, GeluOfMinusInfinityIsItsLimit) {
  Network net;
  net.output(net.op("Gelu", {net.input(tensor_of({-INFINITY}, {1}))}));
  for (const kernels::Machine& machine : plain_machines()) {
    EXPECT_EQ(run(*tuned_program(net.graph, machine), net.inputs)[0].values<float>()[0], 0);
  }
}

TEST(Activation, ClipTakesAnyBounds) {
  for (const auto& [low, high] : {std::pair{0.0F, 6.0F}, {2.0F, -1.0F}, {-INFINITY, 1.0F}}) {
    Network net;
    net.output(net.op("Clip", {net.input(whole_range()), net.number(low), net.number(high)}));
    expect_each_element(net, "activation", 0, 0);
  }
}

TEST(Activation, AnEpilogueKeepsNaN) {
  for_seeds(40, [](Network& net) {
    Value* x = net.input({1, 9, 3, 5});
    net.inputs[0].values<float>()[7] = NAN;
    net.output(activated(net, net.conv(x, 11)));
    net.output(activated(net, net.dense(x, 11)));
    net.output(activated(net, net.op("Conv", {x, net.weights({9, 1, 3, 3}, 9)}, {{"group", int64_t{9}}})));
    net.output(activated(net, net.op("Add", {x, x})));
    expect_as_reference(net);
  });
}

TEST(Sum, TakesAnyAxes) {
  for_seeds(200, [](Network& net) {
    Shape shape = some_shape(net);
    for (int64_t& size : shape) size += size == 0 ? 1 : 0;
    List axes = net.permutation(shape.size());
    axes.resize(net.between(0, std::ssize(axes)));
    Value* y = net.op(net.pick({"ReduceSum", "ReduceMean"}), {operand(net, shape), net.list(axes)},
                      {{"keepdims", net.between(0, 1)}});
    expect_kernel(net, y, "reduce");
  });
}

TEST(Sum, ServesGlobalAveragePooling) {
  for_seeds(30, [](Network& net) {
    Value* x = images(net, {net.between(1, 2), some_size(net, 300), net.between(1, 14), net.between(1, 14)});
    expect_kernel(net, net.op("GlobalAveragePool", {x}), "reduce");
  });
}

TEST(Sum, OfNothingAgreesToo) {
  Network net;
  Value* x = net.input({3, 0});
  for (const char* type : {"ReduceSum", "ReduceMean"}) net.output(net.op(type, {x, net.list({1})}));
  expect_as_reference(net);
}

TEST(Softmax, TakesAnyAxis) {
  for_seeds(120, [](Network& net) {
    const Shape shape = some_shape(net);
    const int64_t axis = net.between(-std::ssize(shape), std::ssize(shape) - 1);
    expect_kernel(net, net.op("Softmax", {operand(net, shape)}, {{"axis", axis}}), "softmax");
  });
}

TEST(Softmax, KeepsSmallProbabilitiesAndNaN) {
  Network net;
  const Tensor x = net.tensor({std::ssize(special_values), 37}, 1000, 1060);
  for (size_t row = 0; row < special_values.size(); ++row) x.values<float>()[row * 40] = special_values[row];
  net.output(net.op("Softmax", {net.input(x)}));
  expect_each_element(net, "softmax", 2e-6, 1e-36);
}

TEST(LayerNorm, TakesAnyAxes) {
  for_seeds(120, [](Network& net) {
    const Shape shape = some_shape(net);
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    const auto parameter = [&] {
      const Shape normalised = shape.slice(axis, shape.size());
      return net.one_in(2) ? operand(net, normalised) : net.constant(normalised, -2, 2);
    };
    // A large epsilon, or rows of nearly equal values would magnify any rounding.
    Value* y = net.op("LayerNormalization",
                      {operand(net, shape), parameter(), net.one_in(3) ? nullptr : parameter()},
                      {{"axis", axis}, {"epsilon", 0.01F}});
    expect_kernel(net, y, "layer_norm");
  });
}

TEST(LayerNorm, SurvivesALargeMean) {
  Network net;
  net.output(
      net.op("LayerNormalization", {net.input(net.tensor({3, 771}, 999, 1001)), net.constant({771}, 1, 1)}));
  expect_each_element(net, "layer_norm", 0, 1e-3);
}

TEST(Copy, MovesElementsOfAnySizeBetweenAnyLayouts) {
  for_seeds(200, [](Network& net) {
    const DataType type =
        net.pick({DataType::float32, DataType::int32, DataType::int8, DataType::int16, DataType::int64});
    const Shape shape = net.one_in(10) ? Shape{net.between(60, 200), net.between(60, 200)} : some_shape(net);
    Value* moved = net.transpose(operand(net, shape, type), net.permutation(shape.size()));
    expect_kernel(net, net.concat({moved, operand(net, shape_of(moved), type)}, -1), "copy");
  });
}

}  // namespace
}  // namespace plait::testing
