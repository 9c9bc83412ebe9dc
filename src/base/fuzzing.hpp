// Limits that a fuzzer should reach quickly.
#pragma once

#include <cstdint>

namespace plait {

/// A fuzzer's inputs are small, and its code so slow that the work which a limit allows would pass for a
/// hang.
constexpr int64_t lowered_for_fuzzing(int64_t limit) {
#ifdef __has_feature
#if __has_feature(coverage_sanitizer)
  limit /= 128;
#endif
#endif
  return limit;
}

}  // namespace plait
