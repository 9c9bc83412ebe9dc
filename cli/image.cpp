#include "image.hpp"

#include <stb/stb_image.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "text.hpp"

namespace plait::cli {
namespace {

constexpr int64_t max_pixels = int64_t{1} << 28;

// An image's file, and what its header says.
struct Encoded {
  explicit Encoded(std::string_view bytes)
      : data(reinterpret_cast<const stbi_uc*>(bytes.data())),
        size(static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX))),
        is_known(stbi_info_from_memory(data, size, &width, &height, &channels) != 0) {}

  const stbi_uc* data;
  int size, width = 0, height = 0, channels = 0;
  bool is_known;
};

// Feeds stb, and notices what it does not: that a BMP, GIF or PNM file ends before its pixels do.
struct Reader {
  std::string_view rest;
  const char* look_ahead = nullptr;  // stb's own buffer, which comes first and need not be filled
  bool ran_out = false;

  static int read(void* self, char* data, int wanted) {
    Reader& reader = *static_cast<Reader*>(self);
    if (reader.look_ahead == nullptr) reader.look_ahead = data;
    const auto count = static_cast<int>(reader.rest.copy(data, wanted));
    reader.rest.remove_prefix(count);
    if (count < wanted && (count == 0 || data != reader.look_ahead)) reader.ran_out = true;
    return count;
  }

  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Reader*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }

  static int is_at_end(void* self) { return static_cast<Reader*>(self)->rest.empty() ? 1 : 0; }

  static constexpr stbi_io_callbacks callbacks{read, skip, is_at_end};
};

// The pixel at (y, x) of the result is the one at `source(y, x)`.
template <class Source>
Image remap(int64_t height, int64_t width, int64_t channels, const Source& source) {
  Image result(height, width, channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) std::copy_n(source(y, x), channels, result.at(y, x));
  }
  return result;
}

Image upright(const Image& image, int orientation) {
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

// Resizes the rows and transposes, so that two calls resize both axes.
Image resize_rows_transposed(const Image& image, int64_t width) {
  Image result(width, image.height, image.channels);
  const double step = static_cast<double>(image.width) / width, radius = std::max(step, 1.0);
  std::vector<double> weights;
  for (int64_t x = 0; x < width; ++x) {
    const double centre = (x + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), image.width);
    double total = 0;
    weights.clear();
    for (int64_t i = first; i < end; ++i) {
      total += weights.emplace_back(std::max(1 - std::abs(i + 0.5 - centre) / radius, 0.0));
    }
    for (int64_t y = 0; y < image.height; ++y) {
      for (int64_t channel = 0; channel < image.channels; ++channel) {
        double sum = 0;
        for (int64_t i = first; i < end; ++i) sum += weights[i - first] * image.at(y, i)[channel];
        result.at(x, y)[channel] = static_cast<float>(sum / total);
      }
    }
  }
  return result;
}

}  // namespace

Image::Image(int64_t rows, int64_t columns, int64_t channel_count)
    : height(rows), width(columns), channels(channel_count) {
  expect(height > 0 && width > 0, "an image of {}x{} has no pixels", height, width);
  expect<LimitError>(height <= max_pixels / width, "an image of {}x{} passes the limit of {} pixels", height,
                     width, max_pixels);
  values.resize(height * width * channels);
}

bool is_image(std::string_view bytes) { return Encoded(bytes).is_known; }

Image decode_image(std::string_view bytes, int64_t channels) {
  Encoded file(bytes);
  expect(file.is_known, "it is not an image (JPEG, PNG, BMP, GIF, PNM)");
  // stb would read its samples in the wrong byte order.
  expect(!bytes.starts_with('P') || stbi_is_16_bit_from_memory(file.data, file.size) == 0,
         "it is a PNM image of 16 bits; save it as PNG");
  Image image(file.height, file.width, channels);

  Reader reader{bytes};
  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> pixels(
      stbi_load_16_from_callbacks(&Reader::callbacks, &reader, &file.width, &file.height, &file.channels, 3),
      stbi_image_free);
  expect(!reader.ran_out, "the image is damaged or cut short: its {} bytes end too soon", bytes.size());
  if (!pixels) throw InputError(fmt::format("the image is damaged or cut short: {}", stbi_failure_reason()));
  expect(file.height == image.height && file.width == image.width, "the image states two different sizes");
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    const stbi_us* rgb = pixels.get() + 3 * i;
    // The luma of ITU-R BT.601.
    const double grey = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000.0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      image.values[i * channels + channel] =
          static_cast<float>((channels == 1 ? grey : rgb[channel]) / 65535);
    }
  }
  const int orientation = exif_orientation(bytes);
  if (orientation != 1) return upright(image, orientation);
  return image;
}

Image resize(const Image& image, int64_t height, int64_t width) {
  return resize_rows_transposed(resize_rows_transposed(image, width), height);
}

Image crop_centre(const Image& image, int64_t height, int64_t width) {
  expect(height <= image.height && width <= image.width, "cannot crop {}x{} from an image of {}x{}", height,
         width, image.height, image.width);
  // Halves round to even, as they do in torchvision.
  const int64_t top = std::llrint((image.height - height) / 2.0),
                left = std::llrint((image.width - width) / 2.0);
  return remap(height, width, image.channels,
               [&](int64_t y, int64_t x) { return image.at(top + y, left + x); });
}

}  // namespace plait::cli
