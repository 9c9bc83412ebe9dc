// Each allocation of a load and of a run fails in turn. The call must fail for want of memory or give the
// right result; nothing may leak, and the model must work afterwards.
#include <gtest/gtest.h>
#include <plait/plait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <optional>

#include "unit/api/allocation/failing_allocator.hpp"
#include "unit/api/allocation/models.hpp"

namespace plait::test {
namespace {

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

/// What is left when no thread of plait's runs.
std::pair<int64_t, size_t> memory_at_rest() {
  engine::stop();
  // The thread keeps its last error, so make that the same each time.
  plait_load(nullptr, nullptr, nullptr);
  return {live_blocks(), memory().at("cpu").live};
}

/// The engine keeps tasks and lists for reuse. How many depends on timing, unless it has enough already.
void stock_the_engine() {
  std::atomic<bool> waiting = false;
  for (int task = 0; task < 16; ++task)
    engine::push([&] { waiting.wait(false); }, {.writes = {engine::Var()}, .lane = "cpu-launch"});
  engine::wait_all([&] {
    waiting = true;
    waiting.notify_all();
    return false;
  });
}

class OutOfMemory : public ::testing::TestWithParam<std::tuple<Problem (*)(), Shortage>> {
 protected:
  OutOfMemory() {
    set_threads(2);
    stock_the_engine();
    expected_ = load_model().run(problem_.inputs);
  }

  Model load_model(unsigned threads = 1) const {
    return load(std::as_bytes(std::span(problem_.bytes)), {.threads = threads});
  }

  void expect_right(const Outputs& outputs) const {
    ASSERT_EQ(outputs.size(), expected_.size());
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(bytes_of(outputs[i]) == bytes_of(expected_[i]));
  }

  /// Any other exception fails the test.
  void starve(FunctionRef<void()> call) {
    ran_short_ = fail_after(allowed_, std::get<1>(GetParam()), [&] {
      try {
        call();
      } catch (const std::bad_alloc&) {
        ++refusals_;
      } catch (const LimitError&) {
        ++refusals_;
      }
    });
  }

  /// Repeats a trial, which calls `starve` once, with one more allocation allowed each time.
  void fail_each_allocation(FunctionRef<void()> trial) {
    // What is made on first use stays for good.
    allowed_ = INT64_MAX;
    trial();
    const auto before = memory_at_rest();
    ran_short_ = true;
    for (allowed_ = 0; ran_short_ && !HasFailure(); ++allowed_) trial();
    EXPECT_FALSE(HasFailure()) << "when allocation " << allowed_ << " failed";
    EXPECT_EQ(memory_at_rest(), before);
    EXPECT_GT(refusals_, allowed_ / 2);
  }

  /// Each trial's run is a model's first, so it makes a plan and an arena.
  void fail_each_allocation_of(unsigned threads, FunctionRef<Outputs(const Model&)> run) {
    fail_each_allocation([&] {
      const Model model = load_model(threads);
      std::optional<Outputs> outputs;
      starve([&] { outputs = run(model); });
      if (outputs) expect_right(*outputs);
      expect_right(run(model));
    });
  }

  const Problem problem_ = std::get<0>(GetParam())();
  Outputs expected_;

 private:
  int64_t allowed_ = 0, refusals_ = 0;
  bool ran_short_ = false;
};

// Each has its own list of cases.
using OutOfMemoryInALoad = OutOfMemory;
using OutOfMemoryInARun = OutOfMemory;
using OutOfMemoryInARecompilation = OutOfMemory;

TEST_P(OutOfMemoryInALoad, OfAFile) {
  const std::filesystem::path path = ::testing::TempDir() + "plait-starved-" + std::to_string(getpid());
  std::ofstream(path, std::ios::binary) << problem_.bytes;
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_files();
  fail_each_allocation([&] {
    std::optional<Model> model;
    starve([&] { model = load(path); });
    if (model) expect_right(model->run(problem_.inputs));
  });
  EXPECT_EQ(open_files(), before);
  std::filesystem::remove(path);
}

TEST_P(OutOfMemoryInARun, OnOneThread) {
  fail_each_allocation_of(1, [&](const Model& model) { return model.run(problem_.inputs); });
}

TEST_P(OutOfMemoryInARun, OnTwoThreads) {
  fail_each_allocation_of(2, [&](const Model& model) { return model.run(problem_.inputs); });
}

TEST_P(OutOfMemoryInARun, ThatIsAsynchronous) {
  fail_each_allocation_of(2, [&](const Model& model) { return model.run_async(problem_.inputs).get(); });
}

TEST_P(OutOfMemoryInARecompilation, ForAFedInitializer) {
  fail_each_allocation_of(1, [&](const Model& model) { return model.run(problem_.inputs); });
}

class OutOfMemoryInC : public OutOfMemory {
 protected:
  /// Loads, borrows and runs. Only the status may tell of a failure.
  plait_status use(plait_value** output) const noexcept {
    const Tensor& x = problem_.inputs[0].tensor;
    plait_model* model = nullptr;
    plait_value* value = nullptr;
    plait_status status = plait_load_bytes(problem_.bytes.data(), problem_.bytes.size(), nullptr, &model);
    if (status == PLAIT_OK)
      status = plait_value_borrow(PLAIT_FLOAT32, x.shape().data(), x.shape().size(), x.data(), &value);
    const plait_input input{"x", value};
    if (status == PLAIT_OK) status = plait_model_run(model, &input, 1, nullptr, output, 1);
    plait_value_release(value);
    plait_model_release(model);
    return status;
  }
};

TEST_P(OutOfMemoryInC, IsALimitError) {
  fail_each_allocation([&] {
    plait_value* output = nullptr;
    plait_status status = PLAIT_OK;
    starve([&] {
      status = use(&output);
      if (status != PLAIT_OK) throw std::bad_alloc();
    });
    if (status == PLAIT_OK) {
      EXPECT_TRUE(std::string_view(static_cast<const char*>(plait_value_data(output)),
                                   plait_value_bytes(output)) == bytes_of(expected_[0]));
    } else {
      EXPECT_EQ(status, PLAIT_LIMIT_ERROR);
      EXPECT_NE(std::string_view(plait_last_error()).find("out of memory"), std::string_view::npos);
      EXPECT_EQ(output, nullptr);
    }
    plait_value_release(output);
  });
}

std::string name_of_case(const ::testing::TestParamInfo<OutOfMemory::ParamType>& info) {
  return std::get<0>(info.param)().name +
         (std::get<1>(info.param) == Shortage::passing ? "_once" : "_for_good");
}

using Case = OutOfMemory::ParamType;
using ::testing::Values;

// A load has thousands of allocations, so each model gets only one kind of shortage there.
INSTANTIATE_TEST_SUITE_P(, OutOfMemoryInALoad,
                         Values(Case(convolutional, Shortage::passing), Case(attention, Shortage::lasting),
                                Case(control_flow, Shortage::lasting), Case(overridden, Shortage::passing)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(, OutOfMemoryInARun,
                         ::testing::Combine(Values(convolutional, attention, control_flow),
                                            Values(Shortage::passing, Shortage::lasting)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(, OutOfMemoryInARecompilation, Values(Case(overridden, Shortage::passing)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(, OutOfMemoryInC, Values(Case(attention, Shortage::passing)), name_of_case);

/// Asks the system, since `threads()` lacks a worker that had no memory for its entry.
bool has_worker() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    if (std::ifstream(thread.path() / "comm") >> name && name == "compute-0") return true;
  }
  return false;
}

TEST(OutOfMemoryInThePool, CostsNoWorkerForGood) {
  const Problem problem = convolutional();
  const Model model = load(std::as_bytes(std::span(problem.bytes)));
  bool ran_short = true;
  for (int64_t allowed = 0; ran_short; ++allowed) {
    set_threads(1);
    set_threads(2);
    ran_short = fail_after(allowed, Shortage::passing, [&] {
      try {
        model.run(problem.inputs);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run is what counts
      }
    });
    model.run(problem.inputs);
    EXPECT_TRUE(has_worker()) << "when allocation " << allowed << " failed";
  }
}

}  // namespace
}  // namespace plait::test
