// How a kernel, which knows nothing of runs, lets one be stopped in the middle of a long step.
#pragma once

#include <cstdint>

#include "base/function_ref.hpp"

namespace plait {

/// Counts elements that the calling thread has touched. Now and then it calls the thread's check, if it has
/// one, and so may throw.
void checkpoint(int64_t elements);

/// A checkpoint for each pass through a tight loop, or each comparison of a sort, at the cost of an
/// increment.
class Ticker {
 public:
  void tick() {
    if (++ticks_ % ticks_per_checkpoint == 0) checkpoint(ticks_per_checkpoint);
  }

 private:
  static constexpr uint32_t ticks_per_checkpoint = 4096;
  uint32_t ticks_ = 0;
};

/// Calls the thread's check at once, for code that is about to wait.
void checkpoint_now();

/// Makes `check`, which must outlive it, the calling thread's for the scope.
class ScopedCheck {
 public:
  explicit ScopedCheck(const FunctionRef<void()>* check);
  ~ScopedCheck();
  ScopedCheck(const ScopedCheck&) = delete;
  ScopedCheck& operator=(const ScopedCheck&) = delete;

 private:
  const FunctionRef<void()>* outer_;
};

/// For work that no run can stop, such as folding. Calls `body`, takes the elements that it touches from
/// `allowed`, and abandons it and returns false once none are left. Brief work is free, and always finishes.
bool finishes_within(int64_t& allowed, FunctionRef<void()> body);

}  // namespace plait
