#include "base/thread_registry.hpp"

#include <gtest/gtest.h>
#include <pthread.h>

#include <optional>

#include "base/memory.hpp"
#include "unit/engine/support.hpp"

namespace plait {
namespace {

TEST(ThreadRegistry, TenThousandShortLivedThreadsLeaveNothingBehind) {
  register_thread();
  const std::multiset<std::string> names_before = thread_names("");
  const size_t live_before = host_memory().live;
  std::atomic<bool> finished = false;
  std::thread watcher([&] {
    for (; !finished; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
      EXPECT_LE(thread_names("short-").size(), 4U);
      const MemoryUse use = host_memory();
      EXPECT_LE(use.live, use.peak);
    }
  });
  on_threads(4, [](int maker) {
    Memory handed_on;  // each thread frees what the one before it allocated
    for (int i = 0; i < 2500; ++i) {
      std::thread([&] {
        const std::string name = "short-" + std::to_string(maker * 2500 + i);
        pthread_setname_np(pthread_self(), name.c_str());
        thread_local const Memory freed_at_thread_exit(10);
        handed_on = Memory(i % 50 == 0 ? 200'000 : i);
        EXPECT_EQ(thread_names("").count(name), 1U);
      }).join();
    }
  });
  finished = true;
  watcher.join();
  EXPECT_EQ(thread_names(""), names_before);
  EXPECT_EQ(host_memory().live, live_before);
}

TEST(ThreadRegistry, CountsLiveAndPeakBytes) {
  const MemoryUse before = host_memory();
  std::optional<Memory> small;
  on_threads(1, [&](int) { small.emplace(100); });
  EXPECT_EQ(host_memory().live, before.live + 100);
  { const Memory large(before.peak + 1'000'000); }
  small.reset();
  EXPECT_EQ(host_memory().live, before.live);
  EXPECT_EQ(host_memory().peak, before.live + 100 + before.peak + 1'000'000);
}

}  // namespace
}  // namespace plait
