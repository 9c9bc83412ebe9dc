// Running a program: its plan cache, its segments, its limits and its errors.
#include <thread>

#include "graph/constants.hpp"
#include "plan/specialise/plan_cache.hpp"
#include "support/running.hpp"

namespace plait::testing {
namespace {

constexpr Dim varying = Dim::unknown();

template <class T>
std::vector<T> elements(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

Tensor integers(const List& values) { return list_tensor(values); }
Tensor floats(const std::vector<float>& values) { return list_tensor(values); }

/// Each test runs by the reference kernels and by the tuned ones.
class Running : public ::testing::TestWithParam<bool> {
 protected:
  void build(Value* output) {
    net.output(output);
    program = GetParam() ? tuned_program(net.graph) : reference_program(net.graph);
  }
  Tensor first_output(const Tensors& inputs) { return run(*program, inputs, {.observer = &census})[0]; }

  /// The message of the error of type E that a run throws.
  template <class E>
  std::string refusal(const Tensors& inputs, const RunSettings& settings = {}) {
    try {
      run(*program, inputs, settings);
    } catch (const E& error) {
      return error.what();
    }
    return "no error";
  }

  Network net;
  Value* x = net.input(floats({}), Dims{varying});
  std::unique_ptr<Program> program;
  Census census;
};
INSTANTIATE_TEST_SUITE_P(, Running, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Tuned" : "Reference"; });

TEST_P(Running, PlansOnceForEachShape) {
  build(net.op("Neg", {x}));
  for (const int64_t size : {3, 5, 3, 0, 5, 0}) EXPECT_EQ(first_output({net.tensor({size})}).size(), size);
  EXPECT_EQ(census.plans, 3);
}

TEST_P(Running, EvictsThePlanThatWasUsedLongestAgo) {
  build(net.op("Neg", {x}));
  const auto is_cached = [&](int64_t size) {
    const int before = census.plans;
    first_output({net.tensor({size})});
    return census.plans == before;
  };
  constexpr auto capacity = static_cast<int64_t>(PlanCache::capacity);
  for (int64_t size = 0; size < capacity; ++size) EXPECT_FALSE(is_cached(size));
  EXPECT_TRUE(is_cached(0));
  EXPECT_FALSE(is_cached(capacity));
  EXPECT_TRUE(is_cached(0));
  EXPECT_TRUE(is_cached(2));
  EXPECT_FALSE(is_cached(1));
}

TEST_P(Running, ValuesThatDecideAShapeBelongToTheSignature) {
  Value* half = net.input(integers({0, 0}));
  build(net.op("Reshape", {x, net.op("Add", {half, half})}));
  EXPECT_EQ(Shape(first_output({net.tensor({24}), integers({1, 6})}).shape()), (Shape{2, 12}));
  EXPECT_EQ(Shape(first_output({net.tensor({24}), integers({3, 2})}).shape()), (Shape{6, 4}));
  EXPECT_EQ(Shape(first_output({net.tensor({24}), integers({1, 6})}).shape()), (Shape{2, 12}));
  EXPECT_EQ(census.plans, 2);
}

TEST_P(Running, OtherValuesDoNot) {
  build(net.op("Gather", {x, net.input(integers({0}))}));
  EXPECT_EQ(elements<float>(first_output({floats({5, 6}), integers({0})})), std::vector{5.0F});
  EXPECT_EQ(elements<float>(first_output({floats({7, 8}), integers({1})})), std::vector{8.0F});
  EXPECT_EQ(census.plans, 1);
}

TEST_P(Running, APlanDoesNotBorrowTheValuesOfItsSignature) {
  Value* sizes = net.input(integers({0, 0}));
  net.output(sizes);
  build(net.op("Reshape", {x, sizes}));
  const Tensor given = integers({2, 3});
  first_output({net.tensor({6}), given});
  given.values<int64_t>()[0] = 99;
  EXPECT_EQ(elements<int64_t>(first_output({net.tensor({6}), integers({2, 3})})), (List{2, 3}));
}

TEST_P(Running, ShapeArithmeticTakesNoStep) {
  build(net.op("Mul", {net.op("Shape", {x}), net.list({3})}));
  EXPECT_EQ(elements<int64_t>(first_output({net.tensor({100})})), List{300});
  EXPECT_EQ(census.steps["reference"], 0);
}

TEST_P(Running, ShapeArithmeticInFloatsNeedsNoCut) {
  const auto cast = [&](Value* value, DataType type) {
    return net.op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  };
  Value* half = net.op("Mul", {cast(net.op("Shape", {x}), DataType::float32), net.number(0.5F)});
  build(net.op("Slice", {x, net.list({0}), cast(net.op("Floor", {half}), DataType::int64)}));
  EXPECT_EQ(first_output({net.tensor({101})}).size(), 50);
  EXPECT_EQ(census.plans, 1);
}

TEST_P(Running, IsCutWhereAShapeDependsOnComputedValues) {
  Value* negated = net.op("Neg", {x});
  const auto up_to_largest = [&](Value* value) {
    return net.op("Slice", {value, net.list({0}), net.op("ArgMax", {value})});
  };
  // Three segments. The last reads an input, and values from both of the others.
  Value* head = up_to_largest(x);
  net.output(net.concat({up_to_largest(net.op("Neg", {head})), negated, head, x}, 0));
  net.output(negated);
  net.output(x);
  build(negated);
  const Tensors outputs = run(*program, {floats({2, 3, 1, 9, 4})}, {.observer = &census});
  EXPECT_EQ(census.plans, 3);
  EXPECT_EQ(elements<float>(outputs[0]),
            (std::vector<float>{-2, -3, -2, -3, -1, -9, -4, 2, 3, 1, 2, 3, 1, 9, 4}));
  EXPECT_EQ(elements<float>(outputs[1]), (std::vector<float>{-2, -3, -1, -9, -4}));
  EXPECT_EQ(elements<float>(outputs[2]), (std::vector<float>{2, 3, 1, 9, 4}));
  EXPECT_EQ(elements<float>(outputs[3]), elements<float>(outputs[1]));
  EXPECT_NE(outputs[3].data(), outputs[1].data());
  // The same shapes in, but other shapes out.
  EXPECT_EQ(first_output({floats({2, 9, 1, 3, 4})}).size(), 11);
}

TEST_P(Running, OutputsBelongToTheCaller) {
  net.output(net.list({4, 5}));
  net.output(x);
  build(net.op("Neg", {x}));
  const Tensor given = floats({1, 2});
  const Tensors first = run(*program, {given});
  first[0].values<int64_t>()[0] = 0;
  first[1].values<float>()[0] = 0;
  EXPECT_EQ(elements<int64_t>(first_output({floats({3, 4})})), (List{4, 5}));
  EXPECT_EQ(elements<float>(given), (std::vector<float>{1, 2}));
  EXPECT_EQ(elements<float>(first[2]), (std::vector<float>{-1, -2}));
}

TEST_P(Running, ServesManyThreadsWithChangingShapes) {
  build(net.op("Add", {net.op("Abs", {x}), x}));
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (size_t caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&, caller] {
      const auto value = static_cast<float>(caller);
      for (size_t size = 0; size < 4 * PlanCache::capacity; ++size) {
        const std::vector<float> given(size * caller % 50, value);
        ASSERT_EQ(elements<float>(run(*program, {floats(given)})[0]), std::vector(given.size(), 2 * value));
      }
    });
  }
}

TEST_P(Running, MemoryLimitCountsTheArenaAndTheOutputs) {
  build(net.op("Softmax", {net.op("Sin", {x})}));
  const Tensors inputs{net.tensor({10000})};
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "memory_limit is 79999",
                      refusal<LimitError>(inputs, {.memory_limit = 79999}));
  EXPECT_EQ(run(*program, inputs, {.threads = 1, .memory_limit = 85000})[0].size(), 10000);
}

TEST_P(Running, AHugeOutputIsRefusedBeforeItIsAllocated) {
  build(net.op("Expand", {x, net.input(integers({0, 0}))}));
  EXPECT_PRED_FORMAT2(
      ::testing::IsSubstring, "memory_limit",
      refusal<LimitError>({floats({1}), integers({1 << 20, 1 << 20})}, {.memory_limit = 1 << 20}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "'Expand0'",
                      refusal<LimitError>({floats({1}), integers({INT64_MAX, 3})}));
}

TEST_P(Running, ShapesThatDoNotFitNameTheNode) {
  build(net.op("Relu", {net.op("MatMul", {x, net.weights({5, 4}, 5)})}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "'MatMul0'", refusal<InputError>({net.tensor({6})}));
  EXPECT_EQ(first_output({net.tensor({5})}).size(), 4);
}

TEST_P(Running, ASlopeMayNotWidenItsInput) {
  build(net.op("PRelu", {x, net.constant({3}, 0, 1)}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "'PRelu0'", refusal<InputError>({floats({1})}));
}

TEST_P(Running, ValuesThatDoNotFitNameTheNode) {
  build(net.op("Gather", {net.op("Neg", {x}), net.input(integers({0}))}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "'Gather1'",
                      refusal<InputError>({floats({1, 2}), integers({2})}));
  EXPECT_EQ(elements<float>(first_output({floats({1, 2}), integers({-1})})), std::vector{-2.0F});
}

}  // namespace
}  // namespace plait::testing
