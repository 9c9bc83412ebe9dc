// Models among threads and on the engine, and the engine's C interface.
#include <gtest/gtest.h>
#include <plait/plait.h>

#include <cmath>
#include <fstream>
#include <future>

#include "unit/api/chain.hpp"
#include "unit/engine/support.hpp"

namespace plait::test {
namespace {

Tensor waves(std::initializer_list<int64_t> shape) {
  Tensor tensor(DataType::float32, shape);
  float angle = 0;
  for (float& value : tensor.values<float>()) value = std::sin(angle += 0.37F);
  return tensor;
}

TEST(SharedModel, EightThreadsWithDifferentShapesGetTheBitsOfSerialRuns) {
  const auto run = [](const Model& model, int64_t batch, bool async) {
    const Input input{"image", waves({batch, 1, 8, 8})};
    return floats((async ? model.run_async({input}).get() : model.run({input}))[0]);
  };
  const std::string path = PLAIT_SOURCE_DIR "/examples/digits/digits.onnx";
  const Model serial = load(path, {.threads = 1});
  std::vector<std::vector<float>> expected(24);
  for (int i = 0; i < 24; ++i) expected[i] = run(serial, i + 1, false);
  for (const unsigned threads : {2, 12}) {
    const ScopedPoolSize pool(threads);
    const Model shared = load(path);
    on_threads(8, [&](int thread) {
      for (int i = thread; i < 24; i += 8) EXPECT_EQ(run(shared, i + 1, i % 3 == 0), expected[i]);
    });
  }
}

// Occupies every thread of the lane that runs models, until it is destroyed.
class BusyLane {
 public:
  BusyLane() {
    for (unsigned i = 0; i < pool_size() + 4; ++i) {
      engine::push([released = released_] { released.wait(); }, {.priority = 1, .lane = "cpu-launch"});
    }
  }
  ~BusyLane() { release_.set_value(); }

 private:
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();
};

TEST(RunAsync, NeedsNeitherItsInputsNorItsModelAfterTheCall) {
  std::optional<BusyLane> busy(std::in_place);
  const Tensor input = row().clone();
  std::promise<std::vector<float>> announced;
  const Future future =
      load_chain({"MatMul"}).run_async({{std::string("x"), input}}, {}, [&](const Future& done) {
        announced.set_value(floats(done.get()["y"]));
      });
  input.values<float>()[0] = 99;
  EXPECT_FALSE(future.done());
  busy.reset();
  const std::vector<float> doubled{2, -4, 6, -8};
  EXPECT_EQ(floats(future.get()["y"]), doubled);
  EXPECT_EQ(announced.get_future().get(), doubled);
  future.cancel();
  EXPECT_TRUE(future.done());
  EXPECT_EQ(floats(future.get()["y"]), doubled);
  engine::wait_all();
}

TEST(RunAsync, GivesErrorsThroughTheFutureAlone) {
  const Model model = load_chain({"Relu"});
  const std::atomic<bool> cancel = true;
  EXPECT_THROW(model.run_async({{"z", row()}}).get(), InputError);
  EXPECT_THROW(model.run_async({{"x", Tensor()}}).get(), InputError);
  EXPECT_THROW(model.run_async({{"x", row()}}, {.timeout = std::chrono::seconds(0)}).get(), Timeout);
  EXPECT_THROW(model.run_async({{"x", row()}}, {.cancel = &cancel}).get(), Cancelled);
  engine::wait_all();
}

TEST(RunAsync, CancelledInTheQueueDoesNotWaitForItsTurn) {
  const BusyLane busy;
  const Future future = load_chain({"Relu"}).run_async({{"x", row()}});
  future.cancel();
  EXPECT_THROW(future.get(), Cancelled);
}

TEST(CEngine, RunsAModelAsynchronously) {
  const std::string bytes = chain({"MatMul"});
  plait_model* model = nullptr;
  plait_value *input = nullptr, *output = nullptr;
  plait_future* future = nullptr;
  int was_done = 0;
  const auto on_done = [](void* flag, const plait_future* done) {
    *static_cast<int*>(flag) = plait_future_done(done);
  };
  ASSERT_EQ(plait_load_bytes(bytes.data(), bytes.size(), nullptr, &model), PLAIT_OK);
  ASSERT_EQ(plait_value_borrow(PLAIT_FLOAT32, row().shape().data(), 2, row().data(), &input), PLAIT_OK);
  const plait_input feed{"x", input};
  ASSERT_EQ(plait_model_run_async(model, &feed, 1, nullptr, on_done, &was_done, &future), PLAIT_OK);
  plait_value_release(input);
  plait_model_release(model);
  EXPECT_EQ(plait_future_get(future, &output, 2), PLAIT_INPUT_ERROR);
  ASSERT_EQ(plait_future_get(future, &output, 1), PLAIT_OK);
  EXPECT_EQ(static_cast<const float*>(plait_value_data(output))[3], -8);
  EXPECT_EQ(plait_engine_wait_all(), PLAIT_OK);
  EXPECT_EQ(was_done, 1);
  plait_value_release(output);
  plait_future_release(future);
}

template <char letter>
void note(void* events) {
  *static_cast<std::string*>(events) += letter;
}

TEST(CEngine, OrdersTasksAndCarriesFailures) {
  std::string events;
  plait_var* var = nullptr;
  ASSERT_EQ(plait_var_create(note<'F'>, &events, &var), PLAIT_OK);
  const plait_task_options writes{
      .size = sizeof writes, .writes = &var, .write_count = 1, .release = note<'r'>};
  const auto succeeds = [](void* context) { return note<'a'>(context), PLAIT_OK; };
  const auto fails = [](void*) { return plait_fail(PLAIT_DEVICE_ERROR, "it overheated"); };
  for (plait_status (*task)(void*) : {+succeeds, +fails, +succeeds}) {
    ASSERT_EQ(plait_engine_push(task, &events, &writes), PLAIT_OK);
  }
  EXPECT_EQ(plait_var_wait(var), PLAIT_DEVICE_ERROR);
  EXPECT_STREQ(plait_last_error(), "it overheated");
  EXPECT_EQ(events, "arrr");
  EXPECT_EQ(plait_engine_push(nullptr, &events, &writes), PLAIT_INPUT_ERROR);
  plait_var_release(var);
  EXPECT_EQ(events, "arrrrF");

  ASSERT_EQ(plait_engine_push([](void*) { return PLAIT_TIMEOUT; }, nullptr, nullptr), PLAIT_OK);
  EXPECT_EQ(plait_engine_wait_all(), PLAIT_TIMEOUT);
  EXPECT_STREQ(plait_last_error(), "a task failed with status 7");
}

TEST(CEngine, CompletesATaskLater) {
  using Handed = std::promise<plait_completion*>;
  Handed handed;
  const auto hand_over = [](void* to, plait_completion* done) { static_cast<Handed*>(to)->set_value(done); };
  ASSERT_EQ(plait_engine_push_async(hand_over, &handed, nullptr), PLAIT_OK);
  EXPECT_EQ(plait_complete(handed.get_future().get(), PLAIT_LIMIT_ERROR, "too much"), PLAIT_OK);
  EXPECT_EQ(plait_engine_wait_all(), PLAIT_LIMIT_ERROR);
  EXPECT_STREQ(plait_last_error(), "too much");
}

TEST(CEngine, ShowsThreadsMemoryAndATrace) {
  const std::string path = testing::TempDir() + "plait-trace-" + std::to_string(getpid());
  plait_trace* trace = nullptr;
  ASSERT_EQ(plait_trace_open(path.c_str(), &trace), PLAIT_OK);
  ASSERT_EQ(plait_engine_start(), PLAIT_OK);
  const Model model = load_chain({"MatMul"});
  on_threads(3, [&](int) { model.run_async({{"x", row()}}).get(); });

  plait_table* table = nullptr;
  ASSERT_EQ(plait_threads(&table), PLAIT_OK);
  std::set<std::string> names;
  for (size_t i = 0; i < plait_table_rows(table); ++i) names.insert(plait_table_cell(table, i, 0));
  plait_table_release(table);
  EXPECT_TRUE(names.contains("host-0") && names.contains("cpu-launch-0"));

  EXPECT_EQ(plait_engine_stop(), PLAIT_OK);
  plait_memory_use use{};
  EXPECT_EQ(plait_memory("tpu", &use), PLAIT_DEVICE_ERROR);
  EXPECT_EQ(plait_memory("cpu", &use), PLAIT_OK);
  EXPECT_GE(use.live, 16 * sizeof(float));
  EXPECT_EQ(plait_trace_close(trace), PLAIT_OK);
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  std::remove(path.c_str());
  EXPECT_NE(text.find(R"("name":"MatMul")"), std::string::npos);
}

}  // namespace
}  // namespace plait::test
