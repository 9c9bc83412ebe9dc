// An object that a forked child must make anew, and that is otherwise destroyed with its owner.
#pragma once

#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include "base/fork.hpp"
#include "base/leaf_mutex.hpp"

namespace plait {

/// A child neither uses nor destroys its parent's, which another thread may have
/// been changing.
template <class T>
class OwnedByProcess {
 public:
  OwnedByProcess() = default;
  OwnedByProcess(const OwnedByProcess&) = delete;
  OwnedByProcess& operator=(const OwnedByProcess&) = delete;
  ~OwnedByProcess() { forget_parents(); }

  /// Null if this process has none.
  std::shared_ptr<T> get() const {
    const std::lock_guard lock(mutex_);
    return generation_ == fork_generation() && held_ ? *held_ : nullptr;
  }
  /// Of threads that race, each makes one, and all get the same.
  template <class Make>
  std::shared_ptr<T> get_or(const Make& make) {
    if (auto present = get()) return present;
    const std::shared_ptr<T> made = make();
    const std::lock_guard lock(mutex_);
    forget_parents();
    if (!held_) held_ = std::make_unique<std::shared_ptr<T>>(made);
    return *held_;
  }

 private:
  void forget_parents() {
    if (std::exchange(generation_, fork_generation()) != fork_generation()) std::ignore = held_.release();
  }

  mutable LeafMutex mutex_;  // guards what follows
  unsigned generation_ = fork_generation();
  std::unique_ptr<std::shared_ptr<T>> held_;
};

}  // namespace plait
