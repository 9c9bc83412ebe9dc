// State that a forked child must not inherit, because the threads that kept it consistent are gone.
#pragma once

#include <atomic>
#include <memory>

namespace plait {

/// Differs between a process and each of its ancestors.
unsigned fork_generation();

/// A T that is made on first use, made anew in a forked child, and never destroyed, so that threads may use
/// it during exit. Unlike a function-local static it holds no lock that a fork could leave taken. The price
/// is that racing threads each make a T and all but one discard theirs, so making one must start nothing.
template <class T>
class PerProcess {
 public:
  T& get() {
    const unsigned generation = fork_generation();
    Instance* current = instance_.load(std::memory_order_acquire);
    if (current != nullptr && current->generation == generation) return current->value;
    auto made = std::make_unique<Instance>(generation, current);
    return instance_.compare_exchange_strong(current, made.get()) ? made.release()->value : current->value;
  }

 private:
  struct Instance {
    Instance(unsigned generation, Instance* abandoned) : generation(generation), abandoned(abandoned) {}
    unsigned generation;
    Instance* abandoned;  ///< the parent's, kept reachable for leak checkers
    T value;
  };

  std::atomic<Instance*> instance_ = nullptr;
};

}  // namespace plait
