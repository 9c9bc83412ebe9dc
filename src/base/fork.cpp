// The process's fork handlers, and the locks that they take. They never wait for work to finish: the forking
// thread may hold something that the work needs, such as Python's interpreter lock.
#include "base/fork.hpp"

#include <pthread.h>

#include <array>
#include <cstdint>
#include <mutex>

#include "base/leaf_mutex.hpp"
#include "base/thread_registry.hpp"

namespace plait {
namespace {

struct alignas(64) Stripe {
  std::mutex mutex;
};

// Every LeafMutex is one of these, so a fork can take them all without a list of the live ones. A prime
// spreads aligned addresses evenly.
constinit std::array<Stripe, 31> stripes;
constinit std::atomic<unsigned> generation = 0;

std::mutex& stripe_of(const LeafMutex* leaf) {
  return stripes[reinterpret_cast<uintptr_t>(leaf) % stripes.size()].mutex;
}

// The registry comes last, since the holder of a LeafMutex may allocate, which is counted there.
void before_fork() {
  for (Stripe& stripe : stripes) stripe.mutex.lock();
  lock_thread_registry();
}

void after_fork() {
  unlock_thread_registry();
  for (Stripe& stripe : stripes) stripe.mutex.unlock();
}

void after_fork_in_child() {
  ++generation;
  retire_other_threads();
  after_fork();
}

// At load and ahead of ordinary static constructors, so that no first use can race with a fork.
[[gnu::constructor(101)]] void install_fork_handlers() {
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

}  // namespace

unsigned fork_generation() { return generation.load(std::memory_order_relaxed); }

void LeafMutex::lock() { stripe_of(this).lock(); }
void LeafMutex::unlock() { stripe_of(this).unlock(); }

}  // namespace plait
