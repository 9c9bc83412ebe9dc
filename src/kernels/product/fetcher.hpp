// Fetches the weights of a micro-kernel's next call into L2, an even share in each step of the present one.
#pragma once

#include <algorithm>

#include "base/rounding.hpp"

namespace plait::kernels {

class Fetcher {
 public:
  /// The bytes need not exist.
  Fetcher(const void* start, int64_t bytes, int64_t steps)
      : next_(reinterpret_cast<uintptr_t>(start)),
        end_(next_ + bytes),
        share_(bytes > 0 ? round_up(ceil_div(bytes, std::max<int64_t>(steps, 1)), line_bytes) : 0) {}

  [[gnu::always_inline]] void advance() {
    for (const uintptr_t due = std::min(next_ + share_, end_); next_ < due; next_ += line_bytes)
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  static constexpr int64_t line_bytes = 64;
  uintptr_t next_, end_, share_;
};

}  // namespace plait::kernels
