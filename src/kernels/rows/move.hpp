// Copies a small matrix of elements of any size between any strides, on one thread.
#pragma once

#include <cstddef>
#include <cstring>
#include <utility>

#include "kernels/rows.hpp"

namespace plait::kernels {

/// In elements.
struct Steps {
  int64_t row = 0, column = 0;
};

/// Calls `function` with a zero of the unsigned type of that many bytes.
template <class Function>
auto with_bits_of(int64_t bytes, const Function& function) {
  return bytes == 4   ? function(uint32_t{})
         : bytes == 8 ? function(uint64_t{})
         : bytes == 1 ? function(uint8_t{})
                      : function(uint16_t{});
}

template <class Bits>
void move_bits(Extent extent, const std::byte* from, Steps source, std::byte* to, Steps target) {
  constexpr int64_t size = sizeof(Bits), run = 16 / size;
  if (extent.columns < run && extent.rows > extent.columns) {
    std::swap(extent.rows, extent.columns);
    std::swap(source.row, source.column);
    std::swap(target.row, target.column);
  }
  const int64_t columns = extent.columns;
  const auto each_row = [&](const auto& move_row) {
    for (int64_t row = 0; row < extent.rows; ++row)
      move_row(from + row * source.row * size, to + row * target.row * size);
  };
  // In these two, the last run of a row overlaps the one before it.
  if (target.column == 1 && source.column == 0 && columns >= run) {
    return each_row([&](const std::byte* in, std::byte* out) {
      Bits value, copies[run];
      std::memcpy(&value, in, size);
      for (Bits& copy : copies) copy = value;
      // The C library has wider vectors, with which a long row doubles what it has.
      constexpr int64_t start = 16 * run;
      for (int64_t i = 0; i + run < columns && i < start; i += run)
        std::memcpy(out + i * size, copies, sizeof copies);
      for (int64_t done = start; done < columns; done *= 2)
        std::memcpy(out + done * size, out, std::min(done, columns - done) * size);
      std::memcpy(out + (columns - run) * size, copies, sizeof copies);
    });
  }
  if (target.column == 1 && source.column == 1 && columns >= run) {
    return each_row([&](const std::byte* in, std::byte* out) {
      if (columns > 4 * run) return void(std::memcpy(out, in, columns * size));
      for (int64_t i = 0; i + run < columns; i += run) std::memcpy(out + i * size, in + i * size, run * size);
      std::memcpy(out + (columns - run) * size, in + (columns - run) * size, run * size);
    });
  }
  each_row([&](const std::byte* in, std::byte* out) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i)
      std::memcpy(out + i * target.column * size, in + i * source.column * size, size);
  });
}

/// The two must not overlap, and need not be aligned.
inline void move_elements(int64_t bytes, Extent extent, const std::byte* from, Steps source, std::byte* to,
                          Steps target) {
  with_bits_of(bytes, [&]<class Bits>(Bits) { move_bits<Bits>(extent, from, source, to, target); });
}

}  // namespace plait::kernels
