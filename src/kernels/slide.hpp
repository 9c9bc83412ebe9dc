// One spatial axis of a sliding window: which inputs each output reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/rounding.hpp"

namespace plait::kernels {

struct TapRange {
  int64_t first = 0, last = 0;
  int64_t count() const { return last - first; }
};

struct Slide {
  int64_t input = 1, output = 1;
  int64_t kernel = 1, stride = 1, dilation = 1;
  int64_t pad_begin = 0, pad_end = 0;

  /// The input that a tap reads for the output at `position`; it may lie in the padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_begin;
  }
  bool contains(int64_t index) const { return static_cast<uint64_t>(index) < static_cast<uint64_t>(input); }

  TapRange taps_inside(int64_t position) const {
    const int64_t first = taps_before(position, 0);
    return {first, std::max(first, taps_before(position, input))};
  }

  /// The positions, below `count`, from which a tap reaches an index below `size`.
  TapRange positions_reaching(int64_t tap, int64_t count, int64_t size) const {
    const auto before = [&](int64_t end) {
      return std::clamp<int64_t>(ceil_div(end - source(0, tap), stride), 0, count);
    };
    return {before(0), before(size)};
  }

  /// In ceil mode the last window may reach past the padding too.
  int64_t taps_within_padding(int64_t position) const { return taps_before(position, input + pad_end); }

  /// `count` outputs from `first` on, as a slide of their own over just the inputs that they span; and the
  /// first of those inputs.
  std::pair<int64_t, Slide> part(int64_t first, int64_t count) const {
    const int64_t begin = std::clamp<int64_t>(source(first, 0), 0, input);
    const int64_t end = std::clamp<int64_t>(source(first + count - 1, kernel - 1) + 1, 0, input);
    return {begin,
            {end - begin, count, kernel, stride, dilation, begin - source(first, 0), input - end + pad_end}};
  }

  /// True if each output reads the input at its own position, and nothing else.
  bool is_pointwise() const {
    return kernel == 1 && pad_begin == 0 && output == input && (stride == 1 || input == 1);
  }

 private:
  int64_t taps_before(int64_t position, int64_t end) const {
    const int64_t distance = end - source(position, 0);
    return std::clamp<int64_t>(dilation == 1 ? distance : ceil_div(distance, dilation), 0, kernel);
  }
};

}  // namespace plait::kernels
