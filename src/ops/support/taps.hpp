// Reading an image between its pixels: the pixels and weights along each axis, and their weighted sum.
#pragma once

#include "ops/support/walk.hpp"

namespace plait {

/// Along one axis, for a position that counts pixels. A position that is NaN gives pixel 0 a weight of NaN.
struct Taps {
  /// Ties go to the even pixel.
  static Taps nearest(double position);
  static Taps linear(double position);
  /// Keys's kernel, with a = -0.75.
  static Taps cubic(double position);

  int64_t count = 0;
  std::array<int64_t, 4> indices{};  ///< one that lies outside the image reads as 0
  std::array<double, 4> weights{};
};

/// Samples several images of one shape at the same place. `planes` are the images' starts in `x`, and the
/// results, times `factor`, go to `results` in `y`.
void interpolate(const TensorView& x, Line planes, const Shape& image, const PerAxis<Taps>& taps,
                 const TensorView& y, Line results, double factor = 1);

}  // namespace plait
