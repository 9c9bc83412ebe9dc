#include "ops/support/taps.hpp"

#include <cmath>

namespace plait {
namespace {

/// Outside any image, and small enough to convert to an integer.
double bounded(double position) { return std::clamp(position, -0x1p52, 0x1p52); }

/// `count` pixels in a row around the position, each weighted by `kernel` of its distance.
template <class Kernel>
Taps around(double position, int64_t count, const Kernel& kernel) {
  if (std::isnan(position)) return {1, {0}, {position}};
  position = bounded(position);
  const int64_t first = static_cast<int64_t>(std::floor(position)) - (count - 1) / 2;
  Taps taps{count};
  for (int64_t i = 0; i < count; ++i) {
    taps.indices[i] = first + i;
    taps.weights[i] = kernel(std::fabs(position - static_cast<double>(first + i)));
  }
  return taps;
}

}  // namespace

Taps Taps::nearest(double position) {
  return around(std::nearbyint(position), 1, [](double) { return 1.0; });
}

Taps Taps::linear(double position) {
  return around(position, 2, [](double distance) { return 1 - distance; });
}

Taps Taps::cubic(double position) {
  return around(position, 4, [](double d) {
    constexpr double a = -0.75;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
  });
}

void interpolate(const TensorView& x, Line planes, const Shape& image, const PerAxis<Taps>& taps,
                 const TensorView& y, Line results, double factor) {
  Shape counts, corner(image.size(), 0);
  for (const Taps& along : taps) counts.push_back(along.count);
  WideBlock<double> sums, values;
  for (int64_t first = 0; first < planes.count; first += block_size) {
    const Line part = planes.block(first);
    std::fill_n(sums.begin(), part.count, 0);
    do {
      int64_t pixel = 0;
      double weight = factor;
      size_t axis = 0;
      for (; axis < image.size(); ++axis) {
        const int64_t index = taps[axis].indices[corner[axis]];
        if (index < 0 || index >= image[axis]) break;
        pixel = pixel * image[axis] + index;
        weight *= taps[axis].weights[corner[axis]];
      }
      if (axis < image.size()) continue;
      load(x, part.moved(pixel), values.data());
      for (int64_t i = 0; i < part.count; ++i) sums[i] += weight * values[i];
    } while (advance(corner, counts));
    store(y, results.block(first), sums.data());
  }
}

}  // namespace plait
