// An operator's window as the kernels take it: always two axes, of which a 1-D window uses the second.
#pragma once

#include "kernels/slide.hpp"
#include "ops/support/window.hpp"

namespace plait {

struct Slides {
  /// `input` is [N, C, ...] with one or two spatial axes, and `kernel` has their sizes.
  Slides(const Window& window, const Shape& input, const Shape& kernel) {
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const WindowAxis from = window.resolve(axis, input[2 + axis], kernel[axis]);
      (axis + 1 < kernel.size() ? height : width) = {from.input,    from.output,    from.kernel, from.stride,
                                                     from.dilation, from.pad_begin, from.pad_end};
    }
  }

  /// The most inputs that one window reads.
  int64_t cells() const {
    return std::min(height.kernel, height.input) * std::min(width.kernel, width.input);
  }
  /// How many ordinary windows take as long as one of these.
  int64_t cost() const { return std::clamp<int64_t>(cells() / ordinary_cells, 1, 1 << 12); }
  /// True if pooling one row, which nothing can stop, might take minutes.
  bool has_long_rows() const { return cells() > ordinary_cells && width.output > (1 << 24) / cells(); }

  static constexpr int64_t ordinary_cells = 256;
  kernels::Slide height, width;
};

}  // namespace plait
