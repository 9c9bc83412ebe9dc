// Weights that float16 or bfloat16 holds are stored so, and give what they would as float32.
#include <bit>
#include <cmath>

#include "kernels/rows/half.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

using kernels::Half;

float rounded_to(Half format, float value) {
  uint16_t bits = 0;
  kernels::narrow(format, &value, &bits, 1);
  kernels::widen(format, &bits, &value, 1);
  return value;
}

TEST(Survey, SaysExactlyWhichTypesHoldAFloat) {
  Network net;
  for (const kernels::Machine& machine : plain_machines()) {
    for (int i = 0; i < 20000; ++i) {
      // Around the range of float16, and with few bits.
      const int64_t exponent = net.one_in(8) ? net.between(0, 255) : net.between(98, 146);
      const int64_t fraction = net.between(0, 0x7FFFFF) & -(int64_t{1} << net.between(10, 23));
      float values[19] = {};
      const float value = values[i % 19] =
          std::bit_cast<float>(static_cast<uint32_t>(net.between(0, 1) << 31 | exponent << 23 | fraction));
      const kernels::Survey survey = machine.simd->survey(19, values);
      ASSERT_EQ(survey.are_tame, std::abs(value) < kernels::tame_limit) << value;
      if (!survey.are_tame) continue;
      ASSERT_EQ(survey.fit_float16, rounded_to(Half::float16, value) == value) << value;
      ASSERT_EQ(survey.fit_bfloat16, rounded_to(Half::bfloat16, value) == value) << value;
    }
  }
}

/// Some are denormal in float16.
Tensor narrow_floats(Network& net, const Shape& shape, Half format) {
  Tensor weights = net.tensor(shape, -0.1F, 0.1F);
  for (float& weight : weights.values<float>())
    weight = rounded_to(format, net.one_in(9) ? weight * 1e-4F : weight);
  return weights;
}

Tensor as_halves(const Tensor& floats, Half format) {
  Tensor halves(format == Half::float16 ? DataType::float16 : DataType::bfloat16, floats.shape());
  kernels::narrow(format, floats.values<float>().data(), static_cast<uint16_t*>(halves.data()),
                  static_cast<int64_t>(floats.size()));
  return halves;
}

TEST(NarrowWeights, DenseLayersReadThemFromEitherType) {
  for_seeds(16, [](Network& net) {
    const Half format = net.pick({Half::float16, Half::bfloat16});
    const int64_t rows = net.pick({1, 2, 3, 14}), depth = net.pick({30, 130, 800}),
                  columns = net.between(130, 150), flips = net.between(0, 1);
    const Tensor floats =
        narrow_floats(net, flips != 0 ? Shape{columns, depth} : Shape{depth, columns}, format);
    Value* weights = net.one_in(3)
                         ? net.constant(floats)
                         : net.op("Cast", {net.constant(as_halves(floats, format))}, {{"to", int64_t{1}}});
    Value* x = operand(net, {rows, depth});
    expect_kernel(
        net, flips != 0 ? net.op("Gemm", {x, weights}, {{"transB", flips}}) : net.op("MatMul", {x, weights}),
        "dense");
    EXPECT_EQ(expect_as_reference(net)["cast"], 0);
  });
}

TEST(NarrowWeights, AnInfiniteOneIsKept) {
  Network net;
  const Tensor floats = narrow_floats(net, {130, 130}, Half::float16);
  floats.values<float>()[777] = INFINITY;
  Value* weights = net.op("Cast", {net.constant(as_halves(floats, Half::float16))}, {{"to", int64_t{1}}});
  expect_kernel(net, net.op("MatMul", {net.input({3, 130}), weights}), "dense");
}

TEST(NarrowWeights, ConvolutionsReadThem) {
  for (const auto& [stride, kernel] : {std::pair{2, "conv.direct"}, {1, "conv.winograd"}}) {
    Network net;
    const Tensor image = net.tensor({1, 45, 12, 12});
    image.values<float>()[40] = INFINITY;  // Winograd leaves that tile to the direct kernel
    Value* weights = net.constant(narrow_floats(net, {70, 45, 3, 3}, Half::float16));
    expect_kernel(
        net,
        net.op("Conv", {net.input(image), weights}, {{"pads", List(4, 1)}, {"strides", List(2, stride)}}),
        kernel);
  }
}

TEST(NarrowWeights, ATiedTableIsLookedUpExactlyAtAnyPrecision) {
  for (const bool is_narrow : {false, true}) {
    Network net;
    Value* table =
        net.constant(is_narrow ? narrow_floats(net, {300, 70}, Half::float16) : net.tensor({300, 70}));
    const Tensor ids(DataType::int64, {3});
    std::ranges::copy(List{0, 299, 130}, ids.values<int64_t>().begin());
    Value* rows = net.op("Gather", {table, net.input(ids)});
    net.output(rows);
    net.output(net.op("MatMul", {rows, net.transpose(table, {1, 0})}));
    const Tensor expected = run(*reference_program(net.graph), net.inputs)[0];
    for (kernels::Machine machine : unit_machines()) {
      machine.precision = kernels::Precision::medium;
      Census census;
      EXPECT_EQ(difference(run(*tuned_program(net.graph, machine), net.inputs, {.observer = &census})[0],
                           expected, 0),
                "");
      EXPECT_EQ(census.steps["lookup"], 1);
    }
  }
}

}  // namespace
}  // namespace plait::testing
