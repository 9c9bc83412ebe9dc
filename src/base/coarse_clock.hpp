// The steady clock as of the last timer tick, a few milliseconds ago at most. It is several times cheaper to
// read, which counts in a run of microseconds.
#pragma once

#include <chrono>
#include <ctime>

namespace plait {

inline std::chrono::steady_clock::time_point coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::steady_clock::time_point(std::chrono::seconds(now.tv_sec) +
                                               std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace plait
