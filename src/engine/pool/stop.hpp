// Asking a run to stop early: by cancellation from any thread, by a deadline, or by the caller's own poll.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

namespace plait {

/// How often a run or a wait asks whether it was interrupted. The answer may cost a system call.
inline constexpr std::chrono::milliseconds poll_interval{20};

struct StopCondition {
  /// Set from any thread to cancel the run.
  const std::atomic<bool>* cancelled = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  /// Called now and then on the thread that started the run, as Python must be for Ctrl-C. True cancels.
  const std::function<bool()>* interrupted = nullptr;
};

}  // namespace plait
