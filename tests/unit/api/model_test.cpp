#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#include "api/check.hpp"
#include "support/mock_device.hpp"
#include "unit/api/allocation_count.hpp"
#include "unit/api/chain.hpp"

namespace plait::test {
namespace {

const std::vector<float> doubled_and_rectified{2, 0, 6, 0};

TEST(Model, GivesOutputsByNameAndPositionThatOutliveIt) {
  const Outputs outputs = load_chain({"MatMul", "Relu"}).run({{"x", row()}});
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs.name(0), "y");
  EXPECT_EQ(floats(outputs[0]), doubled_and_rectified);
  EXPECT_EQ(outputs["y"].data(), outputs[0].data());
  EXPECT_THROW(outputs["z"], InputError);
  EXPECT_THROW(outputs[1], InputError);
}

TEST(Model, DescribesItsInputs) {
  EXPECT_EQ(to_string(load_chain({"Relu"}).inputs().at(0)), "float32[batch, 4]");
}

TEST(Model, RefusesAnInputThatIsRepeatedNullOrOfAnotherType) {
  const Model model = load_chain({"Relu"});
  EXPECT_THROW(model.run({{"x", row()}, {"x", row()}}), InputError);
  EXPECT_THROW(model.run({{"x", Tensor()}}), InputError);
  EXPECT_THROW(model.run({{"x", Tensor(DataType::int32, {1, 4})}}), InputError);
  EXPECT_EQ(floats(model.run({{"x", row()}})[0]), (std::vector<float>{1, 0, 3, 0}));
}

TEST(Model, ConvertsFloatsOfAnotherWidthIfTheyFit) {
  const Model model = load_chain({"MatMul", "Relu"});
  double values[] = {1, -2, 3, -4};
  const Tensor wide = Tensor::borrow(DataType::float64, row().shape(), values);
  EXPECT_EQ(floats(model.run({{"x", wide}})[0]), doubled_and_rectified);
  values[3] = 1e300;
  EXPECT_THROW(model.run({{"x", wide}}), InputError);
}

TEST(Model, OfAVeryLongChainNeedsLittleStack) {
  std::vector<std::string> operators;
  for (int i = 0; i < 25'000; ++i) operators.insert(operators.end(), {"Neg", "Abs", "Identity", "Relu"});
  std::vector<float> result;
  std::function<void()> work = [&] { result = floats(load_chain(operators).run({{"x", row()}})[0]); };
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  // Recursion along the graph would need more, even at 16 bytes a node.
  constexpr size_t stack_bytes = 256 << 10;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, stack_bytes), 0);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  EXPECT_EQ(result, (std::vector<float>{1, 2, 3, 4}));
}

TEST(Model, ReadsAnUnalignedInput) {
  alignas(float) std::byte bytes[17];
  std::memcpy(bytes + 1, row().data(), 16);
  const Tensor unaligned = Tensor::borrow(DataType::float32, row().shape(), bytes + 1);
  EXPECT_EQ(floats(load_chain({"MatMul", "Relu"}).run({{"x", unaligned}})[0]), doubled_and_rectified);
}

TEST(Model, StopsWhenCancelledOrLateAndWorksAfterwards) {
  const Model model = load_chain({"MatMul", "Relu"});
  std::atomic<bool> cancel = true;
  EXPECT_THROW(model.run({{"x", row()}}, {.cancel = &cancel}), Cancelled);
  EXPECT_THROW(model.run({{"x", row()}}, {.timeout = std::chrono::seconds(0)}), Timeout);
  cancel = false;
  EXPECT_EQ(floats(model.run({{"x", row()}}, {.cancel = &cancel})[0]), doubled_and_rectified);
}

void expect_only_outputs_allocated(const Model& model, const Tensor& input) {
  const Input inputs[] = {{model.inputs().at(0).name, input}};
  const Outputs warm = model.run(inputs);
  const size_t for_outputs = allocations_during([&] {
    for (const Tensor& output : warm) output.clone();
  });
  ASSERT_GT(for_outputs, 0) << "the counter sees nothing";
  constexpr size_t for_their_list = 1;
  EXPECT_EQ(allocations_during([&] { model.run(inputs); }), for_outputs + for_their_list);
}

TEST(SteadyRun, AllocatesOnlyItsOutputsWhateverTheSizeOfTheGraph) {
  for (const size_t layers : {1, 100}) {
    std::vector<std::string> operators;
    for (size_t i = 0; i < layers; ++i)
      operators.insert(operators.end(), {"MatMul", "Tanh", "Softmax", "Sin"});
    expect_only_outputs_allocated(load_chain(operators), row());
    expect_only_outputs_allocated(load_chain(operators, {.optimize = false}), row());
    expect_only_outputs_allocated(load_chain(operators, {.outputs = {{"t0", "t2", "y"}}}), row());
  }
}

TEST(SteadyRun, OfARealNetworkAllocatesOnlyItsOutputs) {
  const std::filesystem::path root = PLAIT_SOURCE_DIR;
  for (const char* file : {"examples/digits/digits.onnx", "tests/models/exports/vit_block.dynamo.onnx"}) {
    const Model model = load(root / file);
    std::vector<int64_t> shape;
    for (const Dimension& size : model.inputs().at(0).shape.value_or(std::vector<Dimension>())) {
      shape.push_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : 9);
    }
    const Tensor input(DataType::float32, shape);
    std::fill_n(input.values<float>().begin(), input.size(), 0.5F);
    expect_only_outputs_allocated(model, input);
  }
}

TEST(Check, FindsTheFirstStepThatDiffers) {
  const std::string path = ::testing::TempDir() + "plait-check-" + std::to_string(getpid()) + ".onnx";
  std::ofstream(path, std::ios::binary) << chain({"MatMul", "Sin", "Exp"});
  testing::Mock& faulty = testing::Mock::add();
  faulty.wrong_node = "n1";
  const Input inputs[] = {{"x", row()}};
  std::string verdicts;
  for (const detail::Comparison& step : detail::check(path, {.device = {faulty.name}}, inputs)) {
    verdicts += step.node + ":" + step.tensor + (step.agrees() ? " agrees, " : " differs, ");
  }
  std::filesystem::remove(path);
  EXPECT_EQ(verdicts, "n0:t0 agrees, n1:t1 differs, n2:y differs, :y differs, ");
}

template <class T>
double error_between(const std::vector<T>& found, const std::vector<T>& expected) {
  const auto borrow = [](const std::vector<T>& values) {
    return Tensor::borrow(data_type_of<T>, Shape{std::ssize(values)}, values.data());
  };
  return detail::relative_error(borrow(found), borrow(expected));
}

TEST(Check, MeasuresByNormAndForgivesOnlyRounding) {
  EXPECT_DOUBLE_EQ(error_between<float>({3, 5}, {3, 4}), 0.2);
  EXPECT_EQ(error_between<float>({NAN, INFINITY, 0}, {NAN, INFINITY, 0}), 0);
  EXPECT_EQ(error_between<float>({NAN, 1}, {1, 1}), INFINITY);
  EXPECT_EQ(error_between<float>({1, 1}, {1}), INFINITY);
  EXPECT_EQ(error_between<int64_t>({1000001}, {1000000}), INFINITY);
}

}  // namespace
}  // namespace plait::test
