// An operator's window as the kernels take it: always two axes, of which a 1-D window uses the second.
#pragma once

#include "kernels/slide.hpp"
#include "ops/window.hpp"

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

  kernels::Slide height, width;
};

}  // namespace plait
