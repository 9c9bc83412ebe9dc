// A step over images that can also compute any band of its output's lines by itself. The planner runs several
// such steps band by band, so that the images between them never leave the cache.
#pragma once

#include <functional>

#include "backends/common/place.hpp"
#include "kernels/float_arguments.hpp"

namespace plait {

struct Frame;

/// All the images, or some lines of one, as a problem of its own.
struct Band {
  bool is_whole = false;  ///< if not, one thread runs it alone
  int64_t first_image = 0, images = 1;
  int64_t first_line = 0;  ///< of the output
  kernels::Slide height;
  /// The band's first input pixel and its first output pixel.
  kernels::ConstRows in;
  kernels::Rows out;
};

struct LineStep {
  /// Float32 images, as a step keeps them.
  struct Images {
    Address address;
    int64_t image_stride = 0, line_stride = 0, pixel_stride = 0;

    bool operator==(const Images&) const = default;
  };

  int64_t images = 0;
  kernels::Slide height;
  Images in, out;
  int64_t terms = 1;  ///< in each output
  /// The size of the weights, which every band reads again, and of the L2 cache, both in floats.
  int64_t weights = 0, cache = 0;
  /// Whichever band an element falls in, it must get the same bits.
  std::function<void(const Frame&, const Band&)> run;
};

inline LineStep::Images images_at(Address address, int64_t height, int64_t width, int64_t pixel_stride) {
  return {address, height * width * pixel_stride, width * pixel_stride, pixel_stride};
}

/// For a place of [images, channels, width] or [images, channels, height, width] that is rows of channels.
inline LineStep::Images images_at(const Place& place) {
  return images_at(place.address, place.rank() == 4 ? place.shape[2] : 1, place.shape.back(),
                   place.row_stride(channels_last(place.rank())).value());
}

}  // namespace plait
