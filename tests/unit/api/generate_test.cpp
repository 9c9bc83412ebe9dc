// States and generation through the C++ and C interfaces, where the sanitizers see them.
#include <gtest/gtest.h>
#include <plait/plait.h>

#include <algorithm>
#include <numeric>
#include <plait/plait.hpp>
#include <thread>

#include "unit/api/allocation_count.hpp"

namespace plait::test {
namespace {

using Tokens = std::vector<int64_t>;

const char* const tiny_llama = PLAIT_SOURCE_DIR "/tests/models/language/llama/int4/model.onnx";

Model load_llama() { return load(tiny_llama, {.last_token_only = true}); }

Tokens counted_from(int64_t first, size_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens rest_of(Generation& generation) {
  Tokens tokens;
  while (const auto token = generation.next()) tokens.push_back(*token);
  return tokens;
}

Tokens alone(const Model& model, const Tokens& prompt, const Sampling& sampling) {
  Generation generation = Generator(model, 256).start(prompt, sampling);
  return rest_of(generation);
}

Tensor as_ids(const Tokens& tokens, int64_t batch = 1) {
  const int64_t shape[] = {batch, std::ssize(tokens) / batch};
  return Tensor::borrow(DataType::int64, shape, tokens.data()).clone();
}

TEST(State, ADecodingStepAllocatesOnlyItsResult) {
  const Model model = load_llama();
  State state = model.state();
  model.run({{"input_ids", as_ids(counted_from(9, 125))}}, {.state = &state});
  const Input inputs[] = {{"input_ids", as_ids({5})}};
  const Outputs warm = model.run(inputs, {.state = &state});
  const size_t for_logits = allocations_during([&] { warm[0].clone(); }), for_their_list = 1;
  for (int step = 0; step < 4; ++step)
    EXPECT_EQ(allocations_during([&] { model.run(inputs, {.state = &state}); }), for_logits + for_their_list);
}

TEST(State, SeveralOfDifferentLengthsShareARunAndKeepTheirBits) {
  const Model model = load_llama();
  State first = model.state(), second = model.state({.capacity = 200}), empty = model.state();
  model.run({{"input_ids", as_ids(counted_from(9, 3))}}, {.state = &first});
  model.run({{"input_ids", as_ids(counted_from(9, 130))}}, {.state = &second});
  State* const states[] = {&first, &second, &empty};
  std::vector<float> expected;
  for (const State* state : states) {
    State twin = state->clone();
    const Tensor logits = model.run({{"input_ids", as_ids({7})}}, {.state = &twin})[0];
    expected.insert(expected.end(), logits.values<float>().begin(), logits.values<float>().end());
  }
  const Tensor logits = model.run({{"input_ids", as_ids({7, 7, 7}, 3)}}, {.states = states})[0];
  EXPECT_TRUE(std::ranges::equal(logits.values<float>(), expected));
  EXPECT_EQ(second.length(), 131);

  State* const twice[] = {&first, &first};
  EXPECT_THROW(model.run({{"input_ids", as_ids({7, 7}, 2)}}, {.states = twice}), InputError);
  EXPECT_THROW(model.run({{"input_ids", as_ids({7, 7}, 2)}}, {.states = states}), InputError);
  EXPECT_THROW(model.run_async({{"input_ids", as_ids({7})}}, {.state = &first}), InputError);
  EXPECT_EQ(first.length(), 4);
}

TEST(Generator, ThreadsGetTheirOwnTokensWhileOthersFailOrAreStopped) {
  const Model model = load_llama();
  const Generator generator(model, 256);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int64_t i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] {
      const Tokens prompt = counted_from(9, 1 + 20 * i);
      const Sampling sampling{.max_tokens = 16, .temperature = 1, .seed = i};
      const Tokens expected = alone(model, prompt, sampling);
      Generation generation = generator.start(prompt, sampling);
      EXPECT_EQ(rest_of(generation), expected);
      EXPECT_EQ(generation.finish(), Finish::length);
    });
  }
  EXPECT_THROW(generator.start(Tokens{100000}).next(), InputError);
  const std::atomic<bool> cancel = true;
  Generation stopped = generator.start(Tokens{9, 10}, {.max_tokens = 4});
  EXPECT_THROW(stopped.next({.timeout = std::chrono::seconds(0)}), Timeout);
  threads.clear();
  EXPECT_THROW(stopped.next({.cancel = &cancel}), Cancelled);
  EXPECT_EQ(rest_of(stopped), alone(model, {9, 10}, {.max_tokens = 4}));
}

TEST(Generator, ASequenceThatFailsInASharedStepFailsAlone) {
  const Model model = load_llama();
  // The model has angles for only 256 positions.
  const Generator generator(model, 300);
  Generation doomed = generator.start(counted_from(9, 254)),
             sound = generator.start(Tokens{9}, {.max_tokens = 9});
  ASSERT_TRUE(doomed.next());
  EXPECT_EQ(rest_of(sound), alone(model, {9}, {.max_tokens = 9}));
  EXPECT_TRUE(doomed.next() && doomed.next());
  EXPECT_THROW(doomed.next(), InputError);
}

TEST(Generator, AnotherThreadMayCloseAGeneration) {
  Generation generation = Generator(load_llama(), 256).start(Tokens{9});
  ASSERT_TRUE(generation.next());
  std::jthread reader([&] { rest_of(generation); });
  generation.close();
  reader.join();
  EXPECT_FALSE(generation.next());
}

TEST(Generator, TwoConversationsEachKeepTheirCache) {
  const Generator generator(load_llama(), 256);
  for (const size_t length : {10, 14}) {
    for (const int64_t first : {9, 100}) {
      Generation generation = generator.start(counted_from(first, length), {.max_tokens = 1});
      rest_of(generation);
      EXPECT_EQ(generation.reused(), length == 10 ? 0 : 10);
    }
  }
}

TEST(CInterface, GeneratesAndCarriesAState) {
  const plait_load_options options{.size = sizeof options, .last_token_only = 1};
  plait_model* model = nullptr;
  ASSERT_EQ(plait_load(tiny_llama, &options, &model), PLAIT_OK);
  const Tokens prompt{9, 10, 11}, expected = alone(load_llama(), prompt, {.max_tokens = 2});

  plait_generator* generator = nullptr;
  plait_generation* generation = nullptr;
  ASSERT_EQ(plait_generator_create(model, 64, &generator), PLAIT_OK);
  const plait_sampling sampling{.size = sizeof sampling, .max_tokens = 2};
  ASSERT_EQ(plait_generator_start(generator, prompt.data(), prompt.size(), &sampling, &generation), PLAIT_OK);
  plait_generator_release(generator);
  Tokens found(3);
  for (int64_t& token : found) EXPECT_EQ(plait_generation_next(generation, nullptr, &token), PLAIT_OK);
  EXPECT_EQ(found, (Tokens{expected[0], expected[1], PLAIT_FINISH_LENGTH}));
  plait_generation_release(generation);

  plait_state *state = nullptr, *clone = nullptr;
  ASSERT_EQ(plait_model_state(model, 8, nullptr, nullptr, 0, &state), PLAIT_OK);
  const int64_t ids_shape[] = {1, 3}, logits_shape[] = {1, 1, 320};
  plait_value *ids = nullptr, *logits = nullptr;
  ASSERT_EQ(plait_value_create(PLAIT_INT64, ids_shape, 2, &ids), PLAIT_OK);
  ASSERT_EQ(plait_value_create(PLAIT_FLOAT32, logits_shape, 3, &logits), PLAIT_OK);
  std::ranges::copy(prompt, static_cast<int64_t*>(plait_value_data(ids)));
  const plait_input input{"input_ids", ids}, out{"logits", logits};
  const plait_run_options run{.size = sizeof run, .out = &out, .out_count = 1, .state = state};
  std::vector<plait_value*> outputs(plait_model_output_count(model));
  ASSERT_EQ(plait_model_run(model, &input, 1, &run, outputs.data(), outputs.size()), PLAIT_OK)
      << plait_last_error();
  const auto* row = static_cast<const float*>(plait_value_data(logits));
  EXPECT_EQ(std::max_element(row, row + 320) - row, expected[0]);
  EXPECT_EQ(std::ranges::count(outputs, nullptr), std::ssize(outputs) - 1);
  ASSERT_EQ(plait_state_clone(state, &clone), PLAIT_OK);
  EXPECT_EQ(plait_state_rewind(state, 1), PLAIT_OK);
  EXPECT_EQ(plait_state_rewind(state, 2), PLAIT_INPUT_ERROR);
  EXPECT_EQ(plait_state_length(clone), 3);
  for (plait_value* value : {ids, logits, outputs[0]}) plait_value_release(value);
  for (plait_state* own : {state, clone}) plait_state_release(own);
  plait_model_release(model);
}

}  // namespace
}  // namespace plait::test
