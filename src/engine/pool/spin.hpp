// Waiting without sleeping, for waits that are expected to be shorter than a wake-up.
#pragma once

#include <chrono>
#include <thread>

namespace plait {

/// One wait. It soon starts to yield, so that it costs little where threads outnumber cores and the one
/// that is waited for needs this core.
class Spin {
 public:
  /// Passes a moment, and returns roughly how long the wait has lasted.
  std::chrono::nanoseconds pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    if (++turns_ % turns_per_reading != 0) return waited_;
    const auto now = std::chrono::steady_clock::now();
    if (turns_ == turns_per_reading) start_ = now;
    waited_ = now - start_;
    if (waited_ > yield_after) std::this_thread::yield();
    return waited_;
  }

 private:
  static constexpr unsigned turns_per_reading = 64;  // one to three microseconds
  static constexpr std::chrono::microseconds yield_after{30};

  unsigned turns_ = 0;
  std::chrono::steady_clock::time_point start_;
  std::chrono::nanoseconds waited_{0};
};

}  // namespace plait
