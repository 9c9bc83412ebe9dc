// Forks under the load of real runs are in the Python tests: AddressSanitizer's allocator cannot take them.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <plait/engine.hpp>
#include <plait/error.hpp>

#include "base/leaf_mutex.hpp"
#include "base/thread_registry.hpp"
#include "unit/engine/support.hpp"

namespace plait {
namespace {

[[noreturn]] void exit_with_test_result() {
  std::fflush(stdout);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

void expect_clean_exit(pid_t child) {
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

// The alarm turns a child that hangs into a failure.
pid_t fork_with_alarm() {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) alarm(60);
  return child;
}

void in_child(const std::function<void()>& checks) {
  const pid_t child = fork_with_alarm();
  if (child != 0) return expect_clean_exit(child);
  checks();
  exit_with_test_result();
}

void expect_workers_of_its_own() {
  register_thread();
  ASSERT_EQ(threads().size(), 1U);
  EXPECT_EQ(threads()[0].id, getpid());
  Team team(0);
  EXPECT_EQ(team.size(), 3U);
  EXPECT_TRUE(on_every_member(team, [](unsigned) {}));
  bool ran = false;
  engine::push([&] { ran = true; });
  engine::wait_all();
  EXPECT_TRUE(ran);
}

TEST(Fork, AChildFindsLeafMutexesUnlockedAndTheirDataWhole) {
  LeafMutex mutex;
  volatile int first = 0, second = 0;
  std::atomic<bool> finished = false;
  on_threads(2, [&](int number) {
    for (int round = 0; number == 0 && round < 50; ++round) {
      in_child([&] {
        const std::lock_guard lock(mutex);
        EXPECT_EQ(first, second);
      });
    }
    if (number == 0) finished = true;
    while (!finished) {
      std::this_thread::yield();
      const std::lock_guard lock(mutex);
      first = first + 1;
      std::this_thread::yield();
      second = second + 1;
    }
  });
}

TEST(Fork, WorkInFlightFinishesInTheParentAndIsCancelledInTheChild) {
  const ScopedPoolSize pool(3);
  engine::start();
  const engine::Var read, written, failed;
  engine::push([] { throw std::domain_error("before the fork"); }, {.writes = {failed}});
  EXPECT_THROW(engine::wait_all(), std::domain_error);
  std::atomic<bool> started = false, released = false;
  const auto linger = [&] {
    started = true;
    EXPECT_TRUE(eventually([&] { return released.load(); }));
  };
  engine::push(linger, {.reads = {read}, .writes = {written}});
  ASSERT_TRUE(eventually([&] { return started.load(); }));
  in_child([&] {
    expect_workers_of_its_own();
    read.wait();
    EXPECT_THROW(failed.wait(), std::domain_error);
    EXPECT_THROW(written.wait(), Cancelled);
    engine::push([] {}, {.writes = {written}});
    written.wait();
  });
  released = true;
  written.wait();
}

TEST(Fork, FromInsideATaskGivesAWorkingChild) {
  const ScopedPoolSize pool(3);
  engine::stop();
  engine::push([] { in_child(expect_workers_of_its_own); });
  engine::wait_all();
}

TEST(Fork, FromInsideALoopCancelsThatRunInTheChild) {
  const ScopedPoolSize pool(3);
  pid_t child = -1;
  const std::function<bool()> forks = [&] { return (child = fork_with_alarm()) != 0; };
  {
    Team team(0, {.interrupted = &forks});
    const auto nap = [](int64_t, unsigned) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    EXPECT_THROW(team.for_each(1'000'000, nap), Cancelled);
  }
  if (child != 0) return expect_clean_exit(child);
  expect_workers_of_its_own();
  exit_with_test_result();
}

}  // namespace
}  // namespace plait
