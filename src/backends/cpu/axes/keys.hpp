// Signed integers that compare as a tensor's elements do, so that two widths serve every type.
#pragma once

#include <bit>
#include <limits>

#include "backends/cpu/elements/plain_loop.hpp"

namespace plait::cpu {

struct SortKeys {
  /// Keys are made and searched this many at a time, on the stack.
  static constexpr int64_t block = 1024;

  template <class Key>
  void make(int64_t count, const void* in, Key* out) const {
    loop(count, &in, out);
  }

  ElementLoop loop;       ///< empty for a type that has no keys
  bool are_wide = false;  ///< int64, or else int32
};

/// The key that NaN gets is the largest, or the smallest if `nan_is_low`. Both zeros have the same key.
inline SortKeys sort_keys(DataType type, bool is_reversed, bool nan_is_low) {
  return among_numbers(type, [&]<class T>(T) {
    using Key = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
    using Limits = std::numeric_limits<Key>;
    const Key flip = is_reversed ? -1 : 0, of_nan = nan_is_low ? Limits::min() : Limits::max();
    const auto key_of = [=](T x) -> Key {
      if constexpr (std::is_floating_point_v<T>) {
        const auto bits = std::bit_cast<Key>(x + T{0});
        const Key key = bits ^ ((bits >> Limits::digits) & Limits::max()) ^ flip;
        return x == x ? key : of_nan;  // NOLINT(misc-redundant-expression)
      } else {
        constexpr bool fills_key = std::is_unsigned_v<T> && sizeof(T) == sizeof(Key);
        return static_cast<Key>(x) ^ (fills_key ? Limits::min() : 0) ^ flip;
      }
    };
    return SortKeys{plain_loop<Key, T>(key_of), sizeof(Key) == 8};
  });
}

/// Whether any of `vector_run` keys is at least `bound`.
template <class Key>
bool any_reaches(const Key* keys, Key bound) {
  Key found = 0;
  for (int64_t i = 0; i < vector_run; ++i) found |= -static_cast<Key>(keys[i] >= bound);
  return found != 0;
}

}  // namespace plait::cpu
