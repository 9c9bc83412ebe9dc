// Element access for reference kernels. They compute in one of three wide types (double, int64_t, uint64_t)
// and convert a block at a time on the way in and out, so one loop serves every element type.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "tensor/view.hpp"

namespace plait {

/// Long enough to hide the switch on the element type, short enough for the stack.
inline constexpr int64_t block_size = 256;

template <class Wide>
using WideBlock = std::array<Wide, block_size>;

/// Evenly spaced elements of a tensor.
struct Line {
  int64_t offset = 0, step = 1, count = 0;

  int64_t at(int64_t index) const { return offset + index * step; }
  Line moved(int64_t distance) const { return {offset + distance, step, count}; }
  /// At most one block, from the element `first` on.
  Line block(int64_t first) const { return {at(first), step, std::min(block_size, count - first)}; }
};

/// Conversions follow Cast: floats round to nearest even, integers wrap, and a float that is out of an
/// integer's range saturates, with NaN as 0. The tensor need not be aligned.
template <class Wide>
void load(const TensorView& tensor, Line line, Wide* values);
template <class Wide>
void store(const TensorView& tensor, Line line, const Wide* values);

/// The elements at `base` plus each offset; 0 for a negative offset.
void load_scattered(const TensorView& tensor, int64_t base, std::span<const int64_t> offsets, double* values);

template <class Wide>
Wide read(const TensorView& tensor, int64_t offset = 0) {
  Wide value;
  load(tensor, {offset, 1, 1}, &value);
  return value;
}

template <class Wide>
void write(const TensorView& tensor, int64_t offset, Wide value) {
  store(tensor, {offset, 1, 1}, &value);
}

/// Calls `function` with a zero of the wide type that holds every value of `type` exactly.
template <class F>
void with_wide_type(DataType type, const F& function) {
  if (is_floating(type) || is_narrow_float(type)) {
    function(double{});
  } else if (type == DataType::uint64) {
    function(uint64_t{});
  } else {
    function(int64_t{});
  }
}

/// Calls `function` with a zero of the unsigned type that is as large as an element, to move it as bits. A
/// string moves as its view.
template <bool may_be_string = true, class F>
void with_bits_type(DataType type, const F& function) {
  if constexpr (may_be_string) {
    if (type == DataType::string) return function(std::string_view());
  }
  switch (size_of(type)) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    default:
      return function(uint64_t{});
  }
}

template <class Wide, class F>
void for_each_value(const TensorView& tensor, Line line, const F& function) {
  WideBlock<Wide> values;
  for (int64_t first = 0; first < line.count; first += block_size) {
    const Line part = line.block(first);
    load(tensor, part, values.data());
    for (int64_t i = 0; i < part.count; ++i) function(values[i]);
  }
}

/// Writes `function` of each element on a line of `x` to the same place in `y`, in the line's order.
template <class Wide, class F>
void map_values(const TensorView& x, const TensorView& y, Line line, const F& function) {
  WideBlock<Wide> values;
  for (int64_t first = 0; first < line.count; first += block_size) {
    const Line part = line.block(first);
    load(x, part, values.data());
    for (int64_t i = 0; i < part.count; ++i) values[i] = function(values[i]);
    store(y, part, values.data());
  }
}

inline Line all_of(const TensorView& tensor) { return {0, 1, tensor.size()}; }

/// The elements of a tensor that holds at most one integer per axis.
Axes read_list(const TensorView& tensor);

}  // namespace plait
