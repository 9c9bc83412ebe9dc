#include "images/image.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace plait::cli {
namespace {

constexpr int64_t max_pixels = int64_t{1} << 28;

// The pixel at (y, x) of the result is the one at `source(y, x)`.
template <class Source>
Image remap(int64_t height, int64_t width, int64_t channels, const Source& source) {
  Image result(height, width, channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) std::copy_n(source(y, x), channels, result.at(y, x));
  }
  return result;
}

/// The weight of a pixel at this distance. The cubic is Keys's, with a = -0.5.
double weight_at(double distance, Filter filter) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return std::max(1 - x, 0.0);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// Resizes the rows and transposes, so that two calls resize both axes.
Image resize_rows_transposed(const Image& image, int64_t width, Filter filter) {
  Image result(width, image.height, image.channels);
  const double step = static_cast<double>(image.width) / width, stretch = std::max(step, 1.0),
               radius = filter == Filter::bicubic ? 2 * stretch : stretch;
  std::vector<double> weights;
  for (int64_t x = 0; x < width; ++x) {
    const double centre = (x + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), image.width);
    double total = 0;
    weights.clear();
    for (int64_t i = first; i < end; ++i) {
      total += weights.emplace_back(weight_at((i + 0.5 - centre) / stretch, filter));
    }
    for (int64_t y = 0; y < image.height; ++y) {
      for (int64_t channel = 0; channel < image.channels; ++channel) {
        double sum = 0;
        for (int64_t i = first; i < end; ++i) sum += weights[i - first] * image.at(y, i)[channel];
        result.at(x, y)[channel] = static_cast<float>(std::clamp(sum / total, 0.0, 1.0));
      }
    }
  }
  return result;
}

}  // namespace

void require_sane_size(int64_t height, int64_t width) {
  expect(height > 0 && width > 0, "an image of {}x{} has no pixels", height, width);
  expect<LimitError>(height <= max_pixels / width, "an image of {}x{} passes the limit of {} pixels", height,
                     width, max_pixels);
}

Image::Image(int64_t rows, int64_t columns, int64_t channel_count)
    : height(rows), width(columns), channels(channel_count) {
  require_sane_size(height, width);
  values.resize(height * width * channels);
}

Image upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t height = transposed ? image.width : image.height,
                width = transposed ? image.height : image.width;
  return remap(height, width, image.channels, [&](int64_t y, int64_t x) {
    if (transposed) std::swap(y, x);
    return image.at(flips_y ? image.height - 1 - y : y, flips_x ? image.width - 1 - x : x);
  });
}

Image resize(const Image& image, int64_t height, int64_t width, Filter filter) {
  return resize_rows_transposed(resize_rows_transposed(image, width, filter), height, filter);
}

Image crop_centre(const Image& image, int64_t height, int64_t width, bool rounds_down) {
  expect(height <= image.height && width <= image.width, "cannot crop {}x{} from an image of {}x{}", height,
         width, image.height, image.width);
  const auto half = [&](int64_t spare) -> int64_t {
    return rounds_down ? spare / 2 : std::llrint(spare / 2.0);
  };
  const int64_t top = half(image.height - height), left = half(image.width - width);
  return remap(height, width, image.channels,
               [&](int64_t y, int64_t x) { return image.at(top + y, left + x); });
}

}  // namespace plait::cli
