#include <dlpack/dlpack.h>
#include <gtest/gtest.h>
#include <plait/plait.h>

#include "unit/api/chain.hpp"

extern "C" plait_status run_from_c(const void* bytes, size_t size, const char* output, float* row);

namespace plait::test {
namespace {

bool last_error_has(std::string_view text) {
  return std::string_view(plait_last_error()).find(text) != std::string_view::npos;
}

TEST(CInterface, LoadsAndRunsFromPlainC) {
  const std::string bytes = chain({"MatMul", "Relu"});
  std::vector<float> values = floats(row());
  ASSERT_EQ(run_from_c(bytes.data(), bytes.size(), "t0", values.data()), PLAIT_OK) << plait_last_error();
  EXPECT_EQ(values, (std::vector<float>{2, -4, 6, -8}));
}

TEST(CInterface, GivesEachKindOfFailureItsCodeAndMessage) {
  plait_model* model = nullptr;
  EXPECT_EQ(plait_load("absent.onnx", nullptr, &model), PLAIT_MODEL_ERROR);
  EXPECT_TRUE(last_error_has("absent.onnx"));
  EXPECT_EQ(plait_load(nullptr, nullptr, &model), PLAIT_INPUT_ERROR);
  EXPECT_TRUE(last_error_has("'path' is NULL"));

  const std::string bytes = chain({"Frobnicate"});
  EXPECT_EQ(plait_load_bytes(bytes.data(), bytes.size(), nullptr, &model), PLAIT_UNSUPPORTED_ERROR);
  const char* device = "tpu";
  plait_load_options options{.devices = &device, .device_count = 1};
  EXPECT_EQ(plait_load("absent.onnx", &options, &model), PLAIT_INPUT_ERROR);
  options.size = sizeof options;
  EXPECT_EQ(plait_load("absent.onnx", &options, &model), PLAIT_DEVICE_ERROR);
  EXPECT_EQ(model, nullptr);

  const int64_t huge[] = {INT64_MAX, 2};
  plait_value* value = nullptr;
  EXPECT_EQ(plait_value_create(PLAIT_FLOAT32, huge, 2, &value), PLAIT_LIMIT_ERROR);
}

TEST(CInterface, DescribesAModel) {
  const std::string bytes = chain({"Relu"});
  plait_model* model = nullptr;
  ASSERT_EQ(plait_load_bytes(bytes.data(), bytes.size(), nullptr, &model), PLAIT_OK);
  ASSERT_EQ(plait_model_input_count(model), 1);
  EXPECT_EQ(plait_model_input(model, 1), nullptr);
  const plait_tensor_info& output = *plait_model_output(model, 0);
  EXPECT_STREQ(output.name, "y");
  EXPECT_EQ(output.type, PLAIT_FLOAT32);
  EXPECT_EQ(std::vector(output.shape, output.shape + output.rank), (std::vector<int64_t>{-1, 4}));
  EXPECT_STREQ(output.size_names[0], "batch");
  EXPECT_EQ(plait_model_run(model, nullptr, 0, nullptr, nullptr, 2), PLAIT_INPUT_ERROR);
  EXPECT_TRUE(last_error_has("room for 2 outputs"));

  plait_table* placement = nullptr;
  ASSERT_EQ(plait_model_placement(model, &placement), PLAIT_OK);
  plait_model_release(model);
  EXPECT_EQ(plait_table_rows(placement), 1);
  EXPECT_STREQ(plait_table_cell(placement, 0, 1), "Relu");
  EXPECT_EQ(plait_table_cell(placement, 0, 4), nullptr);
  plait_table_release(placement);
}

TEST(CInterface, ReportsAsJson) {
  char* json = nullptr;
  const char* path = PLAIT_SOURCE_DIR "/examples/digits/digits.onnx";
  ASSERT_EQ(plait_report(PLAIT_REPORT_INSPECT, path, nullptr, nullptr, 0, &json), PLAIT_OK);
  EXPECT_NE(std::string_view(json).find(R"("name":"probabilities")"), std::string_view::npos);
  std::free(json);
}

struct Foreign {
  float data[7] = {-1, 0, 1, 2, 3, 4, 5};
  int64_t shape[2] = {2, 3};
  int deletions = 0;
  DLManagedTensor managed{
      {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)},
      this,
      [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

TEST(DLPack, SharesElementsUntilTheLastHolderLetsGo) {
  Foreign foreign;
  plait_value* value = nullptr;
  ASSERT_EQ(plait_value_from_dlpack(&foreign.managed, &value), PLAIT_OK);
  plait_value_retain(value);
  plait_value_release(value);
  DLManagedTensor* exported = nullptr;
  ASSERT_EQ(plait_value_to_dlpack(value, &exported), PLAIT_OK);
  plait_value_release(value);

  EXPECT_EQ(exported->dl_tensor.data, foreign.data + 1);
  EXPECT_EQ(exported->dl_tensor.dtype.bits, 32);
  EXPECT_EQ(exported->dl_tensor.strides[0], 3);
  EXPECT_EQ(foreign.deletions, 0);
  exported->deleter(exported);
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, CopiesAStridedTensor) {
  Foreign foreign;
  int64_t column_major[] = {1, 2};
  foreign.managed.dl_tensor.strides = column_major;
  plait_value* value = nullptr;
  ASSERT_EQ(plait_value_from_dlpack(&foreign.managed, &value), PLAIT_OK);
  const auto* data = static_cast<const float*>(plait_value_data(value));
  EXPECT_EQ(std::vector(data, data + 6), (std::vector<float>{0, 2, 4, 1, 3, 5}));
  plait_value_release(value);
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, LeavesARefusedTensorToItsOwner) {
  Foreign foreign;
  plait_value* value = nullptr;
  foreign.managed.dl_tensor.dtype.code = kDLComplex;
  EXPECT_EQ(plait_value_from_dlpack(&foreign.managed, &value), PLAIT_UNSUPPORTED_ERROR);
  foreign.managed.dl_tensor.device.device_type = kDLVulkan;
  EXPECT_EQ(plait_value_from_dlpack(&foreign.managed, &value), PLAIT_INPUT_ERROR);
  EXPECT_EQ(foreign.deletions, 0);
}

}  // namespace
}  // namespace plait::test
