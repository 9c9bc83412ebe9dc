// Reductions, rankings, running sums and transforms along axes.
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

/// Now and then one axis is long enough to be cut into chunks.
Shape shape_with_an_axis(Network& net) {
  Shape shape(net.between(1, 4));
  for (int64_t& size : shape) size = some_size(net, shape.size() < 3 ? 90 : 12);
  if (net.one_in(6)) {
    for (int64_t& size : shape) size = std::min<int64_t>(size, 2);
    shape[net.between(0, std::ssize(shape) - 1)] = net.pick({1025, 5000, 16385, 33000});
  }
  return shape;
}

/// Few values, so that there are ties, with NaN, infinities and both zeros among the floats.
Value* rankable(Network& net, const Shape& shape) {
  if (net.one_in(3))
    return operand(net, shape,
                   net.pick({DataType::float32, DataType::int64, DataType::uint8, DataType::int8,
                             DataType::uint32, DataType::uint64}));
  const Tensor values = net.tensor(shape, -9, 9);
  for (float& value : values.values<float>())
    value = net.one_in(200) ? net.pick({NAN, -NAN, INFINITY, -INFINITY}) : std::round(value);
  const DataType type = net.pick({DataType::float32, DataType::float32, DataType::float64, DataType::int32});
  return net.op("Cast", {net.input(values)}, {{"to", static_cast<int64_t>(type)}});
}

List some_axes(Network& net, size_t rank) {
  List axes = net.permutation(rank);
  axes.resize(net.between(1, rank));
  return axes;
}

TEST(Reductions, TakeEveryKindOverAnyAxes) {
  for_seeds(150, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    const std::string kind =
        net.pick({"L1", "L2", "LogSum", "LogSumExp", "Max", "Min", "Mean", "Prod", "Sum", "SumSquare"});
    Value* x =
        kind == "LogSum" || kind == "Prod" ? net.input(net.tensor(shape, 0.99F, 1.01F)) : operand(net, shape);
    if (kind == "Prod" && element_count(shape) > 2000) return;
    expect_kernel(net,
                  net.op("Reduce" + kind, {x, net.list(some_axes(net, shape.size()))},
                         {{"keepdims", net.between(0, 1)}}),
                  "reduce");
  });
}

TEST(Reductions, AreExactOnIntegersAndKeepNaN) {
  for_seeds(75, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    Value* const axes = net.list(some_axes(net, shape.size()));
    Value* x = operand(net, shape, net.pick({DataType::int32, DataType::int64}));
    net.output(net.op(net.pick({"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"}), {x, axes}));
    net.output(net.op(net.pick({"ReduceMax", "ReduceMin"}),
                      {operand(net, shape, net.pick({DataType::boolean, DataType::uint8})), axes}));
    Value* special =
        net.op("Cast", {rankable(net, shape)}, {{"to", static_cast<int64_t>(DataType::float32)}});
    net.output(net.op(net.pick({"ReduceMax", "ReduceMin", "ReduceLogSumExp"}), {special, axes}));
    expect_as_reference(net);
  });
}

TEST(Reductions, ReachResultsWhoseTermsLeaveTheRangeOfFloat32) {
  Network net;
  const Tensor x(DataType::float32, {2, 4});
  std::ranges::copy(std::array{3e30F, 4e30F, 1e-30F, 1e-30F, 3e-30F, 4e-30F, 0.0F, 0.0F},
                    x.values<float>().begin());
  Value* const input = net.input(x);
  for (const char* name : {"ReduceL2", "ReduceProd"}) net.output(net.op(name, {input, net.list({1})}));
  const Tensors results = run(*tuned_program(net.graph), net.inputs);
  EXPECT_FLOAT_EQ(results[0].values<float>()[0], 5e30F);
  EXPECT_FLOAT_EQ(results[0].values<float>()[1], 5e-30F);
  EXPECT_FLOAT_EQ(results[1].values<float>()[0], 12);
}

TEST(ArgExtremes, BreakTiesAndTreatNaNAsTheReferenceDoes) {
  for_seeds(150, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    net.output(
        net.op(net.pick({"ArgMax", "ArgMin"}), {rankable(net, shape)},
               {{"axis", axis}, {"keepdims", net.between(0, 1)}, {"select_last_index", net.between(0, 1)}}));
    net.output(net.op("Hardmax", {operand(net, shape)}, {{"axis", axis}}));
    EXPECT_EQ(expect_as_reference(net)["arg_extreme"], 2);
  });
}

TEST(TopK, TakesAnyNumberInOrderAndEqualOnesByIndex) {
  for_seeds(125, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    const int64_t axis = std::ranges::max_element(shape) - shape.begin();
    const int64_t k = std::min(shape[axis], net.pick<int64_t>({1, 2, 32, 33, 60, 300, net.between(1, 5000)}));
    const Node* top = net.node("TopK", {rankable(net, shape), net.list({k})},
                               {{"axis", axis}, {"largest", net.between(0, 1)}}, 2);
    for (Value* output : top->outputs) net.output(output);
    EXPECT_EQ(expect_as_reference(net)["top_k"], 1);
  });
}

TEST(RunningSums, GoEitherWayAlongAnyAxis) {
  for_seeds(100, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    const DataType type = net.pick({DataType::float32, DataType::int32, DataType::int64});
    Value* axis = net.reshape(net.list({net.between(-std::ssize(shape), std::ssize(shape) - 1)}), {});
    expect_kernel(net,
                  net.op(type != DataType::float32 && net.one_in(2) ? "CumProd" : "CumSum",
                         {operand(net, shape, type), axis},
                         {{"exclusive", net.between(0, 1)}, {"reverse", net.between(0, 1)}}),
                  "cumulative");
  });
}

TEST(NormsAlongAnAxis, TakeAnyAxis) {
  for_seeds(80, [](Network& net) {
    const Shape shape = shape_with_an_axis(net);
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    net.output(net.op("LogSoftmax", {operand(net, shape)}, {{"axis", axis}}));
    net.output(net.op("LpNormalization", {operand(net, shape)}, {{"axis", axis}, {"p", net.between(1, 2)}}));
    if (shape.size() > 1)
      net.output(net.op("LRN", {operand(net, shape)}, {{"size", net.between(1, 7)}, {"alpha", 0.5F}}));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

TEST(Fourier, TakesEveryLengthAndForm) {
  for_seeds(100, [](Network& net) {
    const int64_t length = !net.one_in(8) ? net.between(2, 70) : net.pick({256, 400, 509, 999, 4100});
    const int64_t inverse = net.between(0, 1), one_sided = net.between(0, 1), axis = net.between(0, 1);
    Shape shape{net.between(1, 6), net.between(1, 6), one_sided == 1 ? 1 + inverse : net.between(1, 2)};
    shape[axis] = length;
    const auto scalar = [&](int64_t value) { return net.reshape(net.list({value}), {}); };
    Value* given_length = net.one_in(2) ? scalar(length + net.between(-1, 9)) : nullptr;
    net.output(net.node("DFT", {operand(net, shape), given_length, scalar(axis)},
                        {{"inverse", inverse}, {"onesided", one_sided}}, 2)
                   ->output());
    Value* signal = operand(
        net, {net.between(1, 2), length + net.between(0, 40), one_sided == 1 ? 1 : net.between(1, 2)});
    net.output(net.node("STFT",
                        {signal, scalar(net.between(3, 9)), net.one_in(2) ? operand(net, {length}) : nullptr,
                         scalar(length)},
                        {{"onesided", one_sided}}, 2)
                   ->output());
    EXPECT_EQ(expect_as_reference(net)["fourier"], 2);
  });
}

}  // namespace
}  // namespace plait::testing
