// The suite Engine also runs with PLAIT_ENGINE=serial; ThreadedEngine needs workers.
#include <gtest/gtest.h>

#include <future>
#include <optional>
#include <plait/engine.hpp>
#include <plait/error.hpp>

#include "base/thread_registry.hpp"
#include "unit/engine/support.hpp"

namespace plait::engine {
namespace {

using Names = std::multiset<std::string>;

std::function<void()> throws(const char* message) {
  return [message] { throw std::domain_error(message); };
}

template <class Expected>
std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Expected& error) {
    return error.what();
  }
  return "nothing was thrown";
}

std::string failure_of(const Var& var) {
  return message_of<std::domain_error>([&] { var.wait(); });
}

std::string next_failure() {
  return message_of<std::domain_error>([] { wait_all(); });
}

/// Keeps a variable busy until it is opened, without using a thread.
class Gate {
 public:
  explicit Gate(const Var& var) {
    push_async([this](const Completion& done) { completion_.set_value(done); }, {.writes = {var}});
  }
  void open(std::exception_ptr failure = nullptr) { completion_.get_future().get()(std::move(failure)); }

 private:
  std::promise<Completion> completion_;
};

TEST(Engine, ReadersSeeTheWritesPushedBeforeThem) {
  const Var var;
  int value = 0;
  std::vector<int> seen(300);
  for (int i = 0; i < 300; ++i) {
    if (i % 3 == 0) push([&] { ++value; }, {.reads = {var}, .writes = {var, var}, .priority = i});
    push([&, i] { seen[i] = value; }, {.reads = {var}, .priority = i});
  }
  var.wait();
  for (int i = 0; i < 300; ++i) EXPECT_EQ(seen[i], i / 3 + 1);
}

TEST(Engine, ReadyTasksStartByPriorityThenInOrder) {
  const Var var;
  Gate gate(var);
  std::string order;
  for (const auto& task : {std::pair{'a', 0}, {'b', 5}, {'c', -1}, {'d', 5}, {'e', 9}}) {
    push([&order, task] { order += task.first; },
         {.reads = {var}, .priority = task.second, .lane = "gpu0-launch"});
  }
  gate.open();
  wait_all();
  EXPECT_EQ(order, "ebdac");
}

TEST(Engine, AFailureSkipsDependantsAndIsThrownByWaits) {
  const Var input, failed, derived, unrelated;
  bool unrelated_ran = false;
  push(throws("first"), {.reads = {input}, .writes = {failed}});
  push([] { ADD_FAILURE() << "a reader ran"; }, {.reads = {failed}, .writes = {derived}});
  push([] { ADD_FAILURE() << "a writer ran"; }, {.writes = {failed}});
  push([&] { unrelated_ran = true; }, {.reads = {input}, .writes = {unrelated}});
  EXPECT_EQ(failure_of(derived), "first");
  EXPECT_EQ(failure_of(failed), "first");
  EXPECT_EQ(failure_of(failed), "first");
  input.wait();
  unrelated.wait();
  EXPECT_TRUE(unrelated_ran);
  wait_all();
}

TEST(Engine, OnlyOverwritingAfterTheThrowClearsAMark) {
  const Var var;
  push(throws("bad"), {.writes = {var}});
  EXPECT_EQ(failure_of(var), "bad");
  push([] { ADD_FAILURE() << "bad data was read"; }, {.reads = {var}, .writes = {var}});
  EXPECT_EQ(next_failure(), "bad");
  push([] {}, {.writes = {var}});
  var.wait();
  wait_all();
}

TEST(Engine, NoFailureVanishes) {
  push(throws("writes nothing"));
  push(throws("its variable is gone"), {.writes = {Var()}});
  stop();
  EXPECT_EQ(next_failure(), "writes nothing");
  EXPECT_EQ(next_failure(), "its variable is gone");
  wait_all();
}

TEST(Engine, AnAsyncTaskHoldsItsVariablesUntilItCompletes) {
  const Var var;
  Gate gate(var);
  int value = 0, seen = 0;
  push([&] { seen = value; }, {.reads = {var}});
  on_threads(1, [&](int) {
    value = 7;
    gate.open();
  });
  var.wait();
  EXPECT_EQ(seen, 7);
}

TEST(Engine, AnAsyncTaskFailsByCallbackThrowOrNeglect) {
  const Var told, thrown, dropped, twice;
  Gate gate(told);
  gate.open(std::make_exception_ptr(std::domain_error("told")));
  EXPECT_EQ(failure_of(told), "told");

  std::optional<Completion> kept;
  const auto keep_and_throw = [&](const Completion& done) {
    kept = done;
    throws("thrown")();
  };
  push_async(keep_and_throw, {.writes = {thrown}});
  EXPECT_EQ(failure_of(thrown), "thrown");

  push_async([](const Completion&) {}, {.writes = {dropped}});
  EXPECT_EQ(message_of<Error>([&] { dropped.wait(); }),
            "a task's completion was dropped without being called");
  push_async([](const Completion& done) { done(), done(); }, {.writes = {twice}});
  EXPECT_THROW(twice.wait(), InputError);
  wait_all();
}

TEST(Engine, AVariableIsFreedAfterItsLastUse) {
  std::string events;
  const Var before;
  Gate gate(before);
  {
    const Var var([&] { events += "freed"; });
    push([&] { events += "written, "; }, {.reads = {before}, .writes = {var}});
    push(throws("failed"), {.writes = {var}});
  }
  EXPECT_EQ(events, "");
  gate.open();
  EXPECT_EQ(next_failure(), "failed");
  EXPECT_EQ(events, "written, freed");
  {
    const Var unused([&] { events = "at once"; });
  }
  EXPECT_EQ(events, "at once");
}

TEST(Engine, WaitAllCoversWhatTasksPush) {
  int depth = 0;
  std::function<void()> descend = [&] {
    if (++depth < 50'000) push(descend);
  };
  push(descend);
  wait_all();
  EXPECT_EQ(depth, 50'000);
}

int fibonacci(int n) {
  if (n < 2) return n;
  const Var first, second;
  int a = 0, b = 0;
  push([&] { a = fibonacci(n - 1); }, {.writes = {first}});
  push([&] { b = fibonacci(n - 2); }, {.writes = {second}});
  first.wait();
  second.wait();
  return a + b;
}

TEST(Engine, TasksMayWaitForOthersEvenOnAFullLane) {
  std::atomic<int> total = 0;
  for (int i = 0; i < 400; ++i) push([&] { total += fibonacci(4); });
  wait_all();
  EXPECT_EQ(total, 400 * 3);
  stop();
}

TEST(Engine, AWaitThatWouldDeadlockThrows) {
  const Var own, middle, downstream;
  const auto deadlocks = [](const std::function<void()>& call) {
    return message_of<Error>(call).find("would deadlock") != std::string::npos;
  };
  const auto task = [&] {
    push([] {}, {.reads = {own}, .writes = {middle}});
    push([] {}, {.reads = {middle}, .writes = {downstream}});
    EXPECT_TRUE(deadlocks([&] { own.wait(); }));
    EXPECT_TRUE(deadlocks([&] { downstream.wait(); }));
    EXPECT_TRUE(deadlocks([] { wait_all(); }));
    EXPECT_TRUE(deadlocks([] { stop(); }));
  };
  push(task, {.writes = {own}});
  wait_all();
}

TEST(Engine, OfTwoTasksThatWaitForEachOtherOneThrows) {
  const Var begin, a, b;
  Gate gate(begin);
  std::atomic<int> thrown = 0;
  const auto wait_for = [&](const Var& other) {
    return [&] { thrown += message_of<Error>([&] { other.wait(); }) != "nothing was thrown"; };
  };
  push(wait_for(b), {.reads = {begin}, .writes = {a}});
  push(wait_for(a), {.reads = {begin}, .writes = {b}});
  gate.open();
  wait_all();
  EXPECT_EQ(thrown, 1);
}

TEST(Engine, ATaskOnADevicesLaneMayNotBlock) {
  const Var busy, result;
  Gate gate(busy);
  push([&] { busy.wait(); }, {.writes = {result}, .lane = "gpu0-copy"});
  EXPECT_THROW(result.wait(), Error);
  gate.open();
  wait_all();
}

TEST(Engine, AWaitCanBeInterruptedAndRepeated) {
  const Var var;
  Gate gate(var);
  EXPECT_THROW(var.wait([] { return true; }), Cancelled);
  EXPECT_THROW(wait_all([] { return true; }), Cancelled);
  EXPECT_THROW(stop([] { return true; }), Cancelled);
  gate.open();
  var.wait();
}

TEST(Engine, BadArgumentsAreRefused) {
  EXPECT_THROW(push(nullptr), InputError);
  for (const char* lane : {"", "gpu0", "-copy", "host-0"})
    EXPECT_THROW(push([] {}, {.lane = lane}), InputError);
  wait_all();
}

TEST(ThreadedEngine, ReadersRunAtTheSameTime) {
  const Var var;
  std::atomic<int> reading = 0;
  const auto meet = [&] {
    ++reading;
    EXPECT_TRUE(eventually([&] { return reading == 3; }));
  };
  for (int i = 0; i < 3; ++i) push(meet, {.reads = {var}});
  var.wait();
}

TEST(ThreadedEngine, BlockedHostTasksHoldUpNoOtherLane) {
  std::atomic<bool> released = false;
  for (int i = 0; i < 40; ++i) push([&] { EXPECT_TRUE(eventually([&] { return released.load(); })); });
  const Var var;
  std::vector<std::string> names;
  for (const char* lane : {"opencl0-copy", "opencl0-launch", "a-rather-long-name0-launch", "cpu-launch"}) {
    push([&] { names.push_back(this_thread_info().name); }, {.writes = {var}, .lane = lane});
  }
  var.wait();
  released = true;
  wait_all();
  ASSERT_EQ(names.size(), 4U);
  EXPECT_EQ(names[0] + " " + names[1] + " " + names[2],
            "opencl0-copy opencl0-launch a-rather-long-name0-launch");
  EXPECT_TRUE(names[3].starts_with("cpu-launch-"));
}

TEST(ThreadedEngine, StartAndStopRepeatInAnyOrder) {
  const ScopedPoolSize pool(2);
  for (int round = 0; round < 20; ++round) {
    stop();
    stop();
    EXPECT_EQ(thread_names("host-"), Names{});
    EXPECT_EQ(thread_names("compute-"), Names{});
    bool ran = false;
    push([&] { ran = true; });
    if (round % 2 == 0) stop();
    start();
    start();
    EXPECT_EQ(thread_names("host-"), (Names{"host-0", "host-1", "host-2", "host-3"}));
    EXPECT_EQ(thread_names("compute-"), Names{"compute-0"});
    stop();
    EXPECT_TRUE(ran);
  }
}

}  // namespace
}  // namespace plait::engine
