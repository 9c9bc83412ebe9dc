// What the engine's tests share.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <plait/process.hpp>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "engine/pool/team.hpp"

namespace plait {

/// Waits for something that must happen. The limit only turns a hang into a failure.
inline bool eventually(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

/// Calls `body(number)` on `count` new threads, released together, and joins them.
inline void on_threads(int count, const std::function<void(int)>& body) {
  std::atomic<int> arrived = 0;
  std::vector<std::thread> threads(count);
  for (int number = 0; number < count; ++number) {
    threads[number] = std::thread([&, number] {
      for (++arrived; arrived < count;) std::this_thread::yield();
      body(number);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

inline std::multiset<std::string> thread_names(const std::string& prefix) {
  std::multiset<std::string> names;
  for (const ThreadInfo& thread : threads()) {
    if (thread.name.starts_with(prefix)) names.insert(thread.name);
  }
  return names;
}

/// Calls `body(member)` on every member of the team at the same time. False if some never came.
inline bool on_every_member(Team& team, const std::function<void(unsigned)>& body) {
  std::atomic<unsigned> arrived = 0;
  std::atomic<bool> met = true;
  team.for_each(team.size(), [&](int64_t, unsigned member) {
    ++arrived;
    if (!eventually([&] { return arrived == team.size(); })) met = false;
    body(member);
  });
  return met;
}

struct ScopedPoolSize {
  explicit ScopedPoolSize(unsigned threads) { set_pool_size(threads, threads); }
  ~ScopedPoolSize() { set_pool_size(0); }
};

}  // namespace plait
