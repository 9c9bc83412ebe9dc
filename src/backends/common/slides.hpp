// An operator's window as the kernels take it: always two axes, of which a 1-D window uses the second.
#pragma once

#include "kernels/slide.hpp"
#include "ops/support/window.hpp"

namespace plait {

inline kernels::Slide slide_of(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end};
}

struct Slides {
  Slides(const kernels::Slide& down, const kernels::Slide& across) : height(down), width(across) {}
  /// `input` is [N, C, ...], and `kernel` has a size for each spatial axis. Only the last two count.
  Slides(const Window& window, const Shape& input, const Shape& kernel) {
    for (size_t axis = 0; axis < kernel.size(); ++axis)
      (axis + 1 < kernel.size() ? height : width) =
          slide_of(window.resolve(axis, input[2 + axis], kernel[axis]));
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
