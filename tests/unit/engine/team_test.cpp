#include "engine/pool/team.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <cfenv>
#include <csignal>
#include <fstream>
#include <limits>
#include <plait/error.hpp>

#include "unit/engine/support.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

// The plain integers make ThreadSanitizer check the loop's ordering too.
void expect_each_index_once(Team& team, int64_t count) {
  std::vector<int> visits(count), by_member(team.size());
  team.for_each(count, [&](int64_t index, unsigned member) {
    ++visits.at(index);
    ++by_member.at(member);
  });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
  int64_t total = 0;
  for (const int done : by_member) total += done;
  EXPECT_EQ(total, count);
}

bool flushes_denormals() {
  volatile float smallest = std::numeric_limits<float>::min();
  volatile float half = smallest / 2;
  return half == 0;
}

TEST(Team, RunsEachIndexOnceAtAnySize) {
  const ScopedPoolSize pool(5);
  for (int round = 0; round < 100; ++round) {
    Team team(round % 6);
    for (const int64_t count : {0, 1, 2, 3, 7, 64, 1000}) expect_each_index_once(team, count);
  }
}

TEST(Team, IsClampedToThePool) {
  const ScopedPoolSize pool(3);
  EXPECT_EQ(Team(0).size(), 3U);
  EXPECT_EQ(Team(2).size(), 2U);
  EXPECT_EQ(Team(64).size(), 3U);
  EXPECT_THROW(set_pool_size(1'000'000), InputError);
}

TEST(Team, MembersStartOnContiguousShares) {
  const ScopedPoolSize pool(4);
  Team team(4);
  std::vector<int64_t> first(4, -1);
  std::atomic<int> started = 0;
  team.for_each(40, [&](int64_t index, unsigned member) {
    if (first[member] >= 0) return;
    first[member] = index;
    ++started;
    EXPECT_TRUE(eventually([&] { return started == 4; }));
  });
  EXPECT_EQ(first, (std::vector<int64_t>{0, 10, 20, 30}));
}

TEST(Team, AStuckMembersShareIsStolenFromItsEnd) {
  const ScopedPoolSize pool(2);
  Team team(2);
  std::vector<int64_t> by_caller;
  std::atomic<bool> stuck = false;
  std::atomic<int> done = 0;
  team.for_each(8, [&](int64_t index, unsigned member) {
    if (member == 1) stuck = true;
    EXPECT_TRUE(eventually([&] { return member == 0 ? stuck.load() : done == 7; }));
    if (member == 0) by_caller.push_back(index);
    ++done;
  });
  EXPECT_EQ(by_caller, (std::vector<int64_t>{0, 1, 2, 3, 7, 6, 5}));
}

TEST(Team, ManyRunAtOnceWhileThePoolIsResized) {
  const ScopedPoolSize pool(4);
  on_threads(6, [](int number) {
    for (int round = 0; round < 150; ++round) {
      if (number == 0) set_pool_size(1 + round % 9, 9);
      Team team(round % 4);
      for (const int64_t count : {2, 33, 200}) expect_each_index_once(team, count);
    }
  });
}

TEST(Team, NestsOnOneThread) {
  const ScopedPoolSize pool(3);
  Team outer(0);
  expect_each_index_once(outer, 100);
  {
    Team inner(0);
    expect_each_index_once(inner, 100);
  }
  EXPECT_FALSE(flushes_denormals());
  expect_each_index_once(outer, 100);
}

TEST(Team, UsesTheStandardFloatModeEverywhereAndRestoresTheHosts) {
  const ScopedPoolSize pool(3);
  const ScopedFloatMode hosts(flushing_float_mode);
  std::fesetround(FE_UPWARD);
  {
    Team team(0);
    EXPECT_TRUE(on_every_member(team, [](unsigned) {
      EXPECT_FALSE(flushes_denormals());
      volatile float tiny = 1e-20F;
      EXPECT_EQ(1 + tiny, 1);
    }));
  }
  EXPECT_TRUE(flushes_denormals());
  volatile float tiny = 1e-20F;
  EXPECT_GT(1 + tiny, 1);
  std::fesetround(FE_TONEAREST);
}

// The loop would last for hours if it were not stopped.
void run_endless_loop(
    unsigned threads, const StopCondition& stop, const std::function<void()>& each = [] {}) {
  Team team(threads, stop);
  team.for_each(int64_t{1} << 33, [&](int64_t, unsigned) {
    each();
    std::this_thread::sleep_for(10us);
  });
}

TEST(Team, StopsInsideATaskThatNeverEndsOnWhicheverMemberRunsIt) {
  const ScopedPoolSize pool(3);
  for (const unsigned endless_member : {0, 1}) {
    std::atomic<bool> cancelled = false;
    Team team(0, {.cancelled = &cancelled});
    const auto body = [&](int64_t, unsigned member) {
      for (; member == endless_member; cancelled = true) checkpoint(1000);
    };
    const auto run = [&] {
      while (true) team.for_each(64, body);
    };
    EXPECT_THROW(run(), Cancelled);
  }
}

TEST(Team, StopsOnCancellationDeadlineOrInterrupt) {
  const ScopedPoolSize pool(3);
  for (const unsigned threads : {1, 3}) {
    std::atomic<bool> cancelled = false;
    EXPECT_THROW(run_endless_loop(threads, {.cancelled = &cancelled}, [&] { cancelled = true; }), Cancelled);
    EXPECT_THROW(run_endless_loop(threads, {.deadline = std::chrono::steady_clock::now() + 2ms}), Timeout);
    const std::function<bool()> interrupted = [caller = std::this_thread::get_id()] {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      EXPECT_FALSE(flushes_denormals());
      return true;
    };
    EXPECT_THROW(run_endless_loop(threads, {.interrupted = &interrupted}), Cancelled);
    const std::function<bool()> throwing = []() -> bool { throw std::domain_error("from the poll"); };
    EXPECT_THROW(run_endless_loop(threads, {.interrupted = &throwing}), std::domain_error);
    Team team(threads);
    expect_each_index_once(team, 100);
  }
}

TEST(Pool, WorkersAreNamedUnpinnedAndDeafToSignals) {
  const ScopedPoolSize pool(3);
  cpu_set_t process;
  sched_getaffinity(0, sizeof process, &process);
  on_threads(1, [&](int) {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    Team team(0);
    EXPECT_TRUE(on_every_member(team, [&](unsigned member) {
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      EXPECT_EQ(sigismember(&blocked, SIGINT), member != 0);
      EXPECT_EQ(sigismember(&blocked, SIGSEGV), 0);
      cpu_set_t own;
      sched_getaffinity(0, sizeof own, &own);
      EXPECT_TRUE(CPU_EQUAL(&own, member == 0 ? &one : &process));
    }));
  });
  EXPECT_EQ(thread_names("compute-"), (std::multiset<std::string>{"compute-0", "compute-1"}));
}

TEST(Pool, WorkersFallAsleepAfterARun) {
  const ScopedPoolSize pool(3);
  {
    Team team(0);
    EXPECT_TRUE(on_every_member(team, [](unsigned) {}));
  }
  for (const ThreadInfo& thread : threads()) {
    if (!thread.name.starts_with("compute-")) continue;
    EXPECT_TRUE(eventually([&] {
      std::string id, name, state;
      std::ifstream("/proc/self/task/" + std::to_string(thread.id) + "/stat") >> id >> name >> state;
      return name == "(" + thread.name + ")" && state == "S";
    }));
  }
}

TEST(Team, RunsEachIndexOnceAsLoopsOfAllSizesAlternateOnManyThreads) {
  const ScopedPoolSize size(24);
  Team team(0);
  for (int64_t round = 0; round < 600; ++round)
    expect_each_index_once(team, round % 3 == 0 ? 200 : round % 30);
}

TEST(Team, PassesOnWhatAWorkerThrows) {
  const ScopedPoolSize size(4);
  Team team(0);
  std::atomic<bool> has_thrown = false;
  const auto body = [&](int64_t /*index*/, unsigned member) {
    while (member == 0 && !has_thrown) std::this_thread::yield();
    if (member != 0 && !has_thrown.exchange(true)) throw InputError("from a worker");
  };
  EXPECT_THROW(team.for_each(8, body), InputError);
  EXPECT_NO_THROW(team.for_each(8, body));
}

TEST(Team, KeepsNoMoreThreadsAtWorkThanThereAreCores) {
  const ScopedPoolSize size(16);
  set_pool_size(16, 2);
  Team team(0);
  std::atomic<unsigned> members = 0;
  team.for_each(200, [&](int64_t /*index*/, unsigned member) {
    members |= 1U << member;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
  EXPECT_EQ(team.size(), 16);
  EXPECT_LE(members, 0b11);
}

}  // namespace
}  // namespace plait
