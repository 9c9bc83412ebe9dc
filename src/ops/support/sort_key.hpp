// Unsigned keys that compare as the values do, so that one sort serves every element type.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace plait {

/// All NaNs are one value, which is the largest.
inline constexpr uint64_t nan_key = UINT64_MAX;
/// The key of 0 among signed values, and of both zeros among floats.
inline constexpr uint64_t zero_key = uint64_t{1} << 63;

inline uint64_t sort_key(uint64_t value) { return value; }
inline uint64_t sort_key(int64_t value) { return static_cast<uint64_t>(value) ^ zero_key; }
inline uint64_t sort_key(double value) {
  if (std::isnan(value)) return nan_key;
  const auto bits = std::bit_cast<uint64_t>(value);
  return value < 0 ? ~bits : bits | zero_key;
}

}  // namespace plait
