// Memory for something whose size changes from one use to the next.
#pragma once

#include <bit>

#include "tensor/view.hpp"

namespace plait {

/// It counts against `memory_limit` as a tensor does.
class ReusedMemory {
 public:
  /// At least so many bytes. The contents last unless it has to grow, or is much too large and shrinks.
  std::byte* hold(size_t bytes) {
    constexpr size_t least = 64, small = size_t{64} << 10;
    if (!memory_ || size_ < bytes || (size_ > small && size_ / 4 > bytes)) {
      memory_ = {};
      size_ = std::max(bytes, least);
      memory_ = Tensor(DataType::uint8, {static_cast<int64_t>(size_)});
    }
    return static_cast<std::byte*>(memory_.data());
  }

  /// For something that needs `bytes` for `length` tokens, and is asked for again with one token more. It
  /// takes what `capacity` tokens need at once, up to a megabyte, and from there on it doubles.
  std::byte* hold_growing(size_t bytes, int64_t length, int64_t capacity) {
    constexpr size_t ample = size_t{1} << 20;
    return hold(bytes > ample ? std::bit_ceil(bytes)
                              : std::min((bytes + length - 1) / length * capacity, ample));
  }

 private:
  Tensor memory_;
  size_t size_ = 0;
};

}  // namespace plait
