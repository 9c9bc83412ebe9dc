// Integer arithmetic on sizes. Sizes come from files and callers, so overflow is an error, not a wrap.
#pragma once

#include <cstdint>

#include "base/error.hpp"

namespace plait {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require<LimitError>(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require<LimitError>(!__builtin_mul_overflow(a, b, &product), "the size {} * {} overflows 64 bits", a, b);
  return product;
}

}  // namespace plait
