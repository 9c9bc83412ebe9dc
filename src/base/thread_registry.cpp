#include "base/thread_registry.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>

namespace plait {
namespace {

// A thread keeps this many bytes on its own counter, so that small tensors write to no shared cache line.
constexpr int64_t unsettled_limit = int64_t{64} << 10;

struct Entry {
  std::array<char, 64> name{};
  int64_t id = 0;
  std::atomic<int64_t> unsettled_bytes = 0;  // written only by its own thread
  Entry* older = nullptr;
  Entry* newer = nullptr;

  ThreadInfo info() const { return {.name = name.data(), .id = id}; }
};

// Guards the list of entries, and each move of bytes from an entry to `settled_bytes`.
constinit std::mutex mutex;
constinit Entry* newest = nullptr;
// What ended threads left, and what live ones have handed in.
constinit std::atomic<int64_t> settled_bytes = 0;
constinit std::atomic<int64_t> peak_bytes = 0;

// A key's destructor runs after those of thread_local objects, which may still free tensors.
pthread_key_t exit_key;
constinit thread_local Entry* own_entry = nullptr;

void retire(Entry* entry) {
  settled_bytes += entry->unsettled_bytes;
  (entry->newer != nullptr ? entry->newer->older : newest) = entry->older;
  if (entry->older != nullptr) entry->older->newer = entry->newer;
  delete entry;
}

[[gnu::constructor(101)]] void make_exit_key() {
  pthread_key_create(&exit_key, [](void* entry) {
    const std::lock_guard lock(mutex);
    retire(static_cast<Entry*>(entry));
    own_entry = nullptr;
  });
}

// Null if there is no memory for one: destructors count bytes, and cannot throw.
Entry* entry_of_this_thread(std::string_view name = {}) {
  if (own_entry != nullptr) return own_entry;
  auto* entry = new (std::nothrow) Entry;
  if (entry == nullptr) return nullptr;
  if (name.copy(entry->name.data(), entry->name.size() - 1) == 0) prctl(PR_GET_NAME, entry->name.data());
  entry->id = syscall(SYS_gettid);
  pthread_setspecific(exit_key, entry);
  const std::lock_guard lock(mutex);
  entry->older = newest;
  if (newest != nullptr) newest->newer = entry;
  return own_entry = newest = entry;
}

int64_t raise_peak(int64_t live) {
  int64_t peak = peak_bytes.load(std::memory_order_relaxed);
  while (live > peak && !peak_bytes.compare_exchange_weak(peak, live, std::memory_order_relaxed)) {
  }
  return std::max(peak, live);
}

}  // namespace

void register_thread(std::string_view name) { entry_of_this_thread(name); }

ThreadInfo this_thread_info() {
  const Entry* entry = entry_of_this_thread();
  if (entry == nullptr) throw std::bad_alloc();
  return entry->info();
}

void count_memory(int64_t bytes) {
  Entry* entry = entry_of_this_thread();
  if (entry == nullptr) {
    settled_bytes += bytes;
    return;
  }
  int64_t unsettled = entry->unsettled_bytes.load(std::memory_order_relaxed) + bytes;
  if (std::abs(unsettled) <= unsettled_limit) {
    entry->unsettled_bytes.store(unsettled, std::memory_order_relaxed);
  } else {
    const std::lock_guard lock(mutex);
    settled_bytes += unsettled;
    entry->unsettled_bytes = unsettled = 0;
  }
  if (bytes > 0) raise_peak(settled_bytes.load(std::memory_order_relaxed) + unsettled);
}

void lock_thread_registry() { mutex.lock(); }
void unlock_thread_registry() { mutex.unlock(); }

void retire_other_threads() {
  for (Entry* entry = newest; entry != nullptr;) {
    Entry* older = entry->older;
    if (entry != own_entry) retire(entry);
    entry = older;
  }
  if (own_entry != nullptr) own_entry->id = syscall(SYS_gettid);
}

std::vector<ThreadInfo> threads() {
  std::vector<ThreadInfo> live;
  const std::lock_guard lock(mutex);
  for (const Entry* entry = newest; entry != nullptr; entry = entry->older) live.push_back(entry->info());
  std::reverse(live.begin(), live.end());
  return live;
}

MemoryUse host_memory() {
  const std::lock_guard lock(mutex);
  int64_t live = settled_bytes;
  for (const Entry* entry = newest; entry != nullptr; entry = entry->older) live += entry->unsettled_bytes;
  // The sum can see a block freed by one thread without having seen it allocated by another.
  live = std::max<int64_t>(live, 0);
  return {.live = static_cast<size_t>(live), .peak = static_cast<size_t>(raise_peak(live))};
}

}  // namespace plait
