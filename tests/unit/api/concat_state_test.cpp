// States of exports that extend their caches with Concat: what a step allocates, and runs that several share.
#include <gtest/gtest.h>

#include "unit/api/allocation_count.hpp"
#include "unit/api/chain.hpp"

namespace plait::test {
namespace {

Model load_concat_export(const std::string& shape) {
  return load(std::filesystem::path(PLAIT_SOURCE_DIR) / "tests/models/language" / shape / "onnx/model.onnx");
}

/// The ids count up from `first`.
Tensor counting_ids(int64_t batch, int64_t steps, int64_t first) {
  Tensor ids(DataType::int64, {batch, steps});
  for (int64_t& id : ids.values<int64_t>()) id = first++;
  return ids;
}

using ConcatState = ::testing::TestWithParam<std::string>;

TEST_P(ConcatState, AStepAllocatesOnlyItsResult) {
  const Model model = load_concat_export(GetParam());
  State state = model.state({.capacity = 256});
  model.run({{"input_ids", counting_ids(1, 9, 20)}}, {.state = &state});
  const Input inputs[] = {{"input_ids", counting_ids(1, 1, 30)}};
  const Outputs warm = model.run(inputs, {.state = &state});
  constexpr size_t for_its_list = 1;
  const size_t for_result = allocations_during([&] { warm[0].clone(); }) + for_its_list;
  while (state.length() < 256) {
    ASSERT_EQ(allocations_during([&] { model.run(inputs, {.state = &state}); }), for_result)
        << "at length " << state.length();
  }
}

TEST_P(ConcatState, SequencesOfDifferentLengthsShareARun) {
  const Model model = load_concat_export(GetParam());
  std::vector<State> together, alone;
  for (const int64_t length : {13, 0, 4}) {
    State& state = together.emplace_back(model.state({.capacity = 30 + length}));
    ASSERT_TRUE(state.can_share_runs());
    if (length > 0) {
      const Tensor mask = counting_ids(1, length, 0);
      for (int64_t& shown : mask.values<int64_t>()) shown = shown % 5 != 1 ? 1 : 0;
      model.run({{"input_ids", counting_ids(1, length, length)}, {"attention_mask", mask}},
                {.state = &state});
    }
    alone.push_back(state.clone());
  }
  State* const states[] = {&together[0], &together[1], &together[2]};
  for (const int64_t steps : {1, 1, 1, 4}) {
    // Many rows may go to a matrix unit.
    const double tolerance = steps == 1 ? 0 : 1e-5;
    const std::vector<float> all =
        floats(model.run({{"input_ids", counting_ids(3, steps, 50)}}, {.states = states})[0]);
    for (int64_t i = 0; i < 3; ++i) {
      const std::vector<float> own =
          floats(model.run({{"input_ids", counting_ids(1, steps, 50 + i * steps)}}, {.state = &alone[i]})[0]);
      for (size_t j = 0; j < own.size(); ++j) ASSERT_NEAR(all[i * own.size() + j], own[j], tolerance);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, ConcatState, ::testing::Values("llama", "qwen", "phi"));

}  // namespace
}  // namespace plait::test
