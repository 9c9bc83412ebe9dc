// The kernels on 8-bit integers against the reference. Where a result is an integer, they must give its very
// bits.
#include <cstring>

#include "graph/constants.hpp"
#include "kernels/product/byte_budget.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

DataType some_type(Network& net) { return net.pick({DataType::uint8, DataType::int8}); }

Tensor bytes(Network& net, const Shape& shape, DataType type) { return net.tensor(shape, 0, 0, type); }

/// Evenly spread, or only the extremes, or near zero as trained weights are, so that corrections are many or
/// few.
Tensor weight_bytes(Network& net, const Shape& shape, DataType type) {
  Tensor weights = bytes(net, shape, type);
  const int64_t kind = net.between(0, 3);
  const int64_t middle = type == DataType::uint8 ? 128 : 0;
  for (uint8_t& weight : std::span(static_cast<uint8_t*>(weights.data()), kind == 0 ? 0 : weights.size())) {
    weight = static_cast<uint8_t>(
        middle + (kind == 1 ? net.pick({-128, 127}) : net.between(-30, 30) + net.between(-30, 30)));
  }
  return weights;
}

Value* constant_or_fed(Network& net, const Tensor& tensor) {
  return net.one_in(2) ? net.constant(tensor) : net.input(tensor);
}

Value* zero_for_weights(Network& net, const Shape& shape, DataType type) {
  Tensor zero = bytes(net, shape, type);
  if (net.one_in(2)) std::memset(zero.data(), type == DataType::uint8 ? 128 : 0, zero.size());
  return net.constant(zero);
}

struct Factor {
  Value *elements, *scale, *zero;
};

/// MatMulInteger or QLinearMatMul, or either kind of convolution, with what may follow it.
Value* product(Network& net, std::string_view kind, Factor x, Factor weights, int64_t depth,
               const Settings& settings = {}) {
  const auto y_scale = static_cast<float>(std::sqrt(depth + 1) * 0.02);
  const auto zero = [&] { return net.constant(bytes(net, {}, some_type(net))); };
  if (net.one_in(3)) {
    std::vector<Value*> inputs{x.elements,          x.scale,       x.zero,
                               weights.elements,    weights.scale, weights.zero,
                               net.number(y_scale), zero()};
    if (kind == "Conv" && net.one_in(2)) {
      std::vector<int32_t> bias(shape_of(weights.elements)[0]);
      for (int32_t& value : bias) value = static_cast<int32_t>(net.between(-20000, 20000));
      inputs.push_back(net.constant(list_tensor(bias)));
    }
    return net.op(fmt::format("QLinear{}", kind), inputs, settings);
  }
  Value* y = net.op(fmt::format("{}Integer", kind),
                    {x.elements, weights.elements, net.one_in(4) ? nullptr : x.zero,
                     net.one_in(4) ? nullptr : weights.zero},
                    settings);
  const Shape shape = shape_of(y);
  if (net.one_in(3) || shape.empty()) return y;
  Shape by_column(kind == "Conv" ? shape.size() - 1 : 1, 1);
  by_column[0] = shape[shape.size() - by_column.size()];
  const auto per_column = [&](float low, float high) {
    return net.constant(net.one_in(2) ? by_column : narrowed(net, shape), low, high);
  };
  Value* factor = per_column(1e-4F / y_scale / 100, 2e-4F / y_scale / 100);
  if (net.one_in(2)) factor = net.op("Mul", {net.input(net.tensor({}, 1, 2)), factor});
  y = net.op("Mul", {net.op("Cast", {y}, {{"to", int64_t{1}}}), factor});
  if (net.one_in(2)) y = net.op("Add", {per_column(-1, 1), y});
  if (net.one_in(2)) return with_epilogue(net, y);
  // Other activations round differently from the reference, which could move a result to the next level.
  if (net.one_in(2)) y = net.op("Relu", {y});
  return net.op("QuantizeLinear", {y, net.number(0.01F), zero()});
}

/// As expect_kernel, which puts a result beside a negated neighbour: there is no Neg of uint8.
void expect_integer_kernel(Network& net, Value* y, std::string_view kernel) {
  if (y->fact.type != DataType::uint8) return expect_kernel(net, y, kernel);
  Shape shape = shape_of(y);
  if (!shape.empty() && net.one_in(3)) {
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    y = net.concat({y, operand(net, shape, DataType::uint8)}, axis);
  }
  net.output(y);
  auto steps = expect_as_reference(net);
  EXPECT_TRUE(element_count(shape) == 0 || steps[kernel] > 0) << "no step ran " << kernel;
}

Factor left_factor(Network& net, const Shape& shape, const Shape& parameters) {
  const DataType type = some_type(net);
  return {operand(net, shape, type),
          constant_or_fed(net, net.tensor(net.one_in(2) ? Shape() : parameters, 0.01F, 0.02F)),
          constant_or_fed(net, bytes(net, parameters, type))};
}

Factor constant_weights(Network& net, const Shape& shape, int64_t columns) {
  const DataType type = some_type(net);
  const auto parameters = [&] { return net.one_in(2) ? Shape() : Shape{columns}; };
  return {net.constant(weight_bytes(net, shape, type)), net.constant(parameters(), 0.01F, 0.02F),
          zero_for_weights(net, parameters(), type)};
}

Shape row_parameters(Network& net, Shape shape) {
  if (shape.size() < 2 || net.one_in(2)) return {};
  if (net.one_in(2)) return {shape[shape.size() - 2]};
  shape.back() = 1;
  return narrowed(net, shape);
}

TEST(IntegerDense, MatchesTheReference) {
  for_seeds(250, [](Network& net) {
    const int64_t depth = net.one_in(3) ? 16 * net.between(1, 6) : some_size(net, 150),
                  columns = some_size(net, 140);
    Shape shape{depth};
    if (!net.one_in(8)) shape.insert(0, some_size(net, 75));
    if (net.one_in(3)) shape.insert(0, net.between(0, 2));
    const Factor x = left_factor(net, shape, row_parameters(net, shape));
    expect_integer_kernel(net,
                          product(net, "MatMul", x, constant_weights(net, {depth, columns}, columns), depth),
                          "int8.dense");
  });
}

TEST(IntegerMatMul, OfComputedFactorsMatchesTheReference) {
  for_seeds(120, [](Network& net) {
    const int64_t depth = net.one_in(6) ? net.between(250, 600) : some_size(net, 40),
                  columns = some_size(net, 80);
    const Shape batch{net.between(1, 2), net.between(1, 2)};
    Shape a = narrowed(net, batch), b = narrowed(net, batch);
    a.push_back(some_size(net, 70));
    a.push_back(depth);
    b.push_back(1);
    b.push_back(columns);
    const Factor x = left_factor(net, a, row_parameters(net, a));
    const Shape by_column = narrowed(net, b);
    b[b.size() - 2] = depth;
    expect_integer_kernel(net, product(net, "MatMul", x, left_factor(net, b, by_column), depth),
                          "int8.matmul");
  });
}

/// Appends the sizes of a window and of an image that it fits.
Settings some_window(Network& net, Shape& image, Shape& kernel) {
  const int64_t rank = net.pick({1, 2, 2, 2});
  const bool is_pointwise = net.one_in(4);
  List sizes, strides, dilations, pads(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    sizes.push_back(is_pointwise ? 1 : net.pick({1, 2, 3, 3, 5}));
    strides.push_back(is_pointwise ? 1 : net.pick({1, 1, 2, 3}));
    dilations.push_back(net.pick({1, 1, 1, 2}));
    for (const int64_t side : {axis, axis + rank}) pads[side] = is_pointwise ? 0 : net.pick({0, 1, 1, 4});
    kernel.push_back(sizes.back());
    image.push_back((sizes.back() - 1) * dilations.back() + net.between(1, 8));
  }
  return {{"kernel_shape", sizes}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
}

/// Often channels-last already, so that a kernel reads it right up to a guard page.
Value* byte_images(Network& net, const Shape& shape, DataType type) {
  if (net.one_in(2)) return operand(net, shape, type);
  Shape stored = shape;
  stored.erase(1);
  stored.push_back(shape[1]);
  return net.transpose(net.input(bytes(net, stored, type)),
                       shape.size() == 3 ? List{0, 2, 1} : List{0, 3, 1, 2});
}

void expect_convolution(Network& net, int64_t groups, int64_t channels, int64_t filters,
                        std::string_view kernel) {
  Shape image{net.between(1, 2), groups * channels}, weights{groups * filters, channels};
  Settings settings = some_window(net, image, weights);
  settings.emplace_back("group", groups);
  const DataType type = some_type(net);
  const Factor x{byte_images(net, image, type), net.number(0.015F),
                 constant_or_fed(net, bytes(net, {}, type))};
  const int64_t depth = element_count(weights) / weights[0];
  expect_integer_kernel(
      net, product(net, "Conv", x, constant_weights(net, weights, weights[0]), depth, settings), kernel);
}

TEST(IntegerConv, DenseAndGroupedMatchTheReference) {
  for_seeds(150, [](Network& net) {
    const int64_t groups = net.pick({1, 1, 2, 3});
    expect_convolution(net, groups, some_size(net, 33), 1 + some_size(net, 36 / groups), "int8.conv");
  });
}

/// With a dot-product instruction, or on Arm, it is the direct kernel that runs.
void expect_winograd(Network& net, Value* y, bool applies) {
  net.output(y);
  expect_as_reference(net);
  const kernels::Machine machine = plain_machines().front();
  Census census;
  run(*tuned_program(net.graph, machine), net.inputs, {.observer = &census});
  EXPECT_EQ(census.steps["int8.winograd"], applies && machine.simd->integer_tile_inputs != nullptr ? 1 : 0);
}

TEST(IntegerConv, WinogradMatchesTheReference) {
  for_seeds(16, [](Network& net) {
    const int64_t channels = net.between(32, 40), filters = net.between(16, 70),
                  long_side = net.one_in(4) ? 41 : 9;
    const Shape image{net.between(1, 2), channels, net.between(6, 9), net.between(6, long_side)};
    const DataType type = some_type(net);
    const Factor x{byte_images(net, image, type), net.number(0.015F),
                   constant_or_fed(net, bytes(net, {}, type))};
    const Factor weights{net.constant(weight_bytes(net, {filters, channels, 3, 3}, DataType::int8)),
                         net.number(0.01F), net.constant(scalar_tensor(int8_t{0}))};
    const List pads{net.between(0, 2), net.between(0, 2), net.between(0, 1), net.between(0, 1)};
    expect_winograd(net, product(net, "Conv", x, weights, 9 * channels, {{"pads", pads}}), true);
  });
}

TEST(IntegerConv, WinogradIsExactUpToItsLimitAndNoFurther) {
  // 255 * 128 * 9 * 114 is the last such sum below 2^25.
  for (const auto& [channels, zero, applies] : {std::tuple{114, 0, true}, {115, 0, false}, {32, 1, false}}) {
    Network net;
    const Tensor image = bytes(net, {2, channels, 6, 6}, DataType::uint8);
    // All the largest; then the signs that make a transformed input largest.
    for (int64_t i = 0; i < static_cast<int64_t>(image.size()); ++i)
      image.values<uint8_t>()[i] = i < 36 * channels || (i % 6 == 2) == (i / 6 % 6 == 2) ? 255 : 0;
    const Tensor weights(DataType::int8, {16, channels, 3, 3});
    std::ranges::fill(weights.values<int8_t>(), -128);
    Value* zero_point = net.constant(scalar_tensor(static_cast<int8_t>(zero)));
    expect_winograd(
        net, net.op("ConvInteger", {net.input(image), net.constant(weights), nullptr, zero_point}), applies);
  }
}

TEST(IntegerDense, TakesDeepSumsAndManyRows) {
  for (const auto& [rows, depth] : {std::pair{150, 1100}, {2, 70000}}) {
    Network net;
    const Tensor weights = bytes(net, {depth, 19}, DataType::int8);
    for (int8_t& weight : weights.values<int8_t>()) weight = static_cast<int8_t>(weight / 2);
    Value* x = net.input(bytes(net, {rows, depth}, DataType::uint8));
    expect_integer_kernel(net, net.op("MatMulInteger", {x, net.constant(weights)}), "int8.dense");
  }
}

TEST(IntegerConv, DepthwiseMatchesTheReference) {
  for_seeds(100, [](Network& net) {
    expect_convolution(net, 1 + some_size(net, net.one_in(4) ? 140 : 40), 1, 1, "int8.depthwise");
  });
}

Tensor filled(const Shape& shape, DataType type, int value) {
  Tensor tensor(type, shape);
  std::memset(tensor.data(), value, tensor.size());
  return tensor;
}

TEST(IntegerProducts, NeverSaturate) {
  for (const auto& [weight, zero] :
       {std::pair{-128, 0}, {127, 0}, {127, -128}, {-128, 127}, {32, 0}, {-32, 0}, {33, 0}}) {
    Network net;
    const auto fed = [&](const Shape& shape) { return net.input(filled(shape, DataType::uint8, 255)); };
    const auto weights = [&, value = weight](const Shape& shape) {
      return filled(shape, DataType::int8, value);
    };
    Value* zero_point = net.constant(filled({}, DataType::int8, zero));
    net.output(
        net.op("MatMulInteger", {fed({5, 1040}), net.constant(weights({1040, 35})), nullptr, zero_point}));
    net.output(net.op("MatMulInteger", {fed({5, 1041}), net.input(weights({1041, 9})), nullptr, zero_point}));
    // The second window is too large for the depthwise kernel.
    for (const int64_t size : {15, 17}) {
      net.output(net.op(
          "ConvInteger",
          {fed({1, 3, size, size + 1}), net.constant(weights({3, 1, size, size})), nullptr, zero_point},
          {{"group", int64_t{3}}}));
    }
    auto steps = expect_as_reference(net);
    for (const char* kernel : {"int8.dense", "int8.matmul", "int8.depthwise", "int8.conv"})
      EXPECT_EQ(steps[kernel], 1) << kernel;
    EXPECT_EQ(run(*tuned_program(net.graph), net.inputs)[0].values<int32_t>()[174],
              255 * (weight - zero) * 1040);
  }
}

TEST(IntegerConv, DepthwiseCutsLargeImagesIntoPieces) {
  Network net;
  Value* x = net.input(bytes(net, {1, 40, 37, 300}, DataType::uint8));
  net.output(net.op("ConvInteger", {x, net.constant(bytes(net, {40, 1, 1, 3}, DataType::int8))},
                    {{"group", int64_t{40}}, {"dilations", List{1, 100}}, {"pads", List{0, 9, 0, 0}}}));
  net.output(net.op("ConvInteger", {x, net.constant(bytes(net, {40, 1, 3, 1}, DataType::int8))},
                    {{"group", int64_t{40}}, {"pads", List{1, 0, 1, 0}}, {"strides", List{2, 7}}}));
  EXPECT_EQ(expect_as_reference(net)["int8.depthwise"], 2);
}

TEST(ByteBudget, HoldsForAnyWeightsAndLosesNone) {
  for_seeds(300, [](Network& net) {
    const int64_t depth = some_size(net, 700);
    const Tensor weights = weight_bytes(net, {depth}, DataType::uint8);
    const int zero = net.one_in(2) ? 128 : static_cast<int>(net.between(0, 255));
    std::vector<int8_t> fitted(round_up(depth, kernels::budget_stretch), 1);
    std::vector<kernels::Correction> corrections;
    kernels::fit_budget(weights.values<uint8_t>().data(), depth, zero, fitted.data(), corrections);

    const auto expect_within = [](std::initializer_list<int> sharing) {
      int positive = 0, negative = 0;
      for (const int weight : sharing) (weight > 0 ? positive : negative) += 255 * weight;
      EXPECT_TRUE(positive <= INT16_MAX && negative >= INT16_MIN);
    };
    for (size_t k = 0; k < fitted.size(); k += k % 8 == 0 ? 2 : 6)
      expect_within({fitted[k], fitted[k + 1], fitted[k + 4], fitted[k + 5]});
    std::vector<int> total(fitted.begin(), fitted.end());
    for (const kernels::Correction& correction : corrections) {
      for (const int i : {0, 2}) expect_within({correction.amounts[i], correction.amounts[i + 1]});
      for (int i = 0; i < 4; ++i) total.at(correction.depths[i]) += correction.amounts[i];
    }
    for (int64_t k = 0; k < std::ssize(total); ++k)
      ASSERT_EQ(total[k], k < depth ? weights.values<uint8_t>()[k] - zero : 0) << k;
  });
}

TEST(ByteBudget, NeedsCorrectionsOnlyWhereWeightsPassIt) {
  std::vector<uint8_t> weights(64, 31);
  std::vector<int8_t> fitted(64);
  std::vector<kernels::Correction> corrections;
  kernels::fit_budget(weights.data(), 64, 0, fitted.data(), corrections);
  EXPECT_TRUE(corrections.empty());
  weights[17] = weights[30] = 60;
  kernels::fit_budget(weights.data(), 64, 0, fitted.data(), corrections);
  EXPECT_EQ(corrections.size(), 1);
}

Shape some_long_shape(Network& net) {
  Shape shape{some_size(net, net.one_in(10) ? 9000 : 70)};
  for (int64_t more = net.between(0, 3); more > 0; --more)
    shape.insert(net.between(0, std::ssize(shape)), net.between(1, 4));
  return shape;
}

TEST(Quantize, ByTensorOrAxisMatchesTheReference) {
  for_seeds(200, [](Network& net) {
    const Shape shape = some_long_shape(net);
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    const Shape parameters = net.one_in(2) ? Shape() : Shape{shape[axis]};
    const DataType type = some_type(net);
    const bool quantizes = net.one_in(2);
    Value* y = net.op(quantizes ? "QuantizeLinear" : "DequantizeLinear",
                      {operand(net, shape, quantizes ? DataType::float32 : type),
                       constant_or_fed(net, net.tensor(parameters, 0.005F, 0.03F)),
                       net.one_in(4) ? nullptr : constant_or_fed(net, bytes(net, parameters, type))},
                      {{"axis", axis}});
    expect_integer_kernel(net, y, quantizes ? "quantize" : "dequantize");
  });
}

TEST(Quantize, TiesInfinitiesAndNanMatchTheReference) {
  std::vector<float> values{NAN, INFINITY, -INFINITY, -0.0F, 3e38F, -3e38F};
  for (int i = -300; i < 300; ++i) values.push_back(static_cast<float>(i) + 0.5F);
  Network net;
  Value* x = net.input(list_tensor(values));
  net.output(net.op("QuantizeLinear", {x, net.number(1), net.constant(scalar_tensor(int8_t{-3}))}));
  net.output(net.op("QuantizeLinear", {x, net.number(1), net.constant(scalar_tensor(uint8_t{200}))}));
  for (Value* output : net.node("DynamicQuantizeLinear", {x}, {}, 3)->outputs) net.output(output);
  std::erase_if(values, [](float value) { return std::abs(value) > 1000; });
  values.push_back(NAN);
  for (Value* output : net.node("DynamicQuantizeLinear", {net.input(list_tensor(values))}, {}, 3)->outputs)
    net.output(output);
  EXPECT_EQ(expect_as_reference(net)["reference"], 0);
}

TEST(Quantize, DynamicMatchesTheReference) {
  for_seeds(100, [](Network& net) {
    const Shape shape = net.one_in(10) ? Shape() : some_long_shape(net);
    Value* x = net.one_in(2) ? operand(net, shape) : net.input(net.tensor(shape, net.pick({-3.0F, 1.0F}), 2));
    for (Value* output : net.node("DynamicQuantizeLinear", {x}, {}, net.pick({1, 3, 3}))->outputs)
      net.output(output);
    EXPECT_EQ(expect_as_reference(net)["quantize.dynamic"], 1);
  });
}

TEST(Requantize, MatchesTheReference) {
  for_seeds(150, [](Network& net) {
    const Shape shape = some_long_shape(net);
    const auto real = [&] {
      const DataType type = some_type(net);
      return net.op("DequantizeLinear", {operand(net, shape, type), net.constant({}, 0.01F, 0.02F),
                                         net.constant(bytes(net, {}, type))});
    };
    Value* y = real();
    const bool is_binary = !net.one_in(3);
    if (is_binary || net.one_in(2))
      y = net.op(net.pick({"Add", "Add", "Sub", "Mul"}), {y, is_binary ? real() : y});
    if (net.one_in(2)) y = net.op(net.pick({"Relu", "Abs"}), {y});
    y = net.op("QuantizeLinear", {y, net.number(0.03F), net.constant(bytes(net, {}, some_type(net)))});
    expect_integer_kernel(net, y, is_binary ? "requantize" : "int8.table");
  });
}

TEST(Requantize, BroadcastsSizesThatWereUnknownAtLoad) {
  Network net;
  const auto real = [&](const Shape& shape) {
    Value* x = net.input(bytes(net, shape, DataType::uint8), Dims(2, Dim::unknown()));
    return net.op("DequantizeLinear", {x, net.number(0.1F)});
  };
  net.output(net.op("QuantizeLinear", {net.op("Add", {real({5, 1}), real({1, 37})}), net.number(0.2F)}));
  EXPECT_EQ(expect_as_reference(net)["requantize"], 1);
}

TEST(IntegerPool, MaxMatchesTheReference) {
  for_seeds(100, [](Network& net) {
    Shape image{net.between(1, 2), some_size(net, 90)}, kernel;
    Settings settings = some_window(net, image, kernel);
    settings.emplace_back("ceil_mode", net.between(0, 1));
    expect_integer_kernel(net, net.op("MaxPool", {byte_images(net, image, some_type(net))}, settings),
                          "int8.pool");
  });
}

}  // namespace
}  // namespace plait::testing
