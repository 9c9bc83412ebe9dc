// Decoding images, and the geometry of preprocessing.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Rows of pixels of channels, from 0 to 1.
struct Image {
  /// Throws LimitError for a size that no camera gives.
  Image(int64_t rows, int64_t columns, int64_t channel_count);

  float* at(int64_t y, int64_t x) { return &values[(y * width + x) * channels]; }
  const float* at(int64_t y, int64_t x) const { return &values[(y * width + x) * channels]; }

  int64_t height, width, channels;
  std::vector<float> values;
};

/// True if the bytes begin as an image of a known format does.
bool is_image(std::string_view bytes);

/// As grey (1 channel) or RGB (3), without alpha, and turned upright as its EXIF data asks.
Image decode_image(std::string_view bytes, int64_t channels);

/// EXIF's orientation of a JPEG or PNG, from 1 to 8. It is 1, upright, if there is none or it cannot be read.
int exif_orientation(std::string_view bytes);

/// Bilinear, and antialiased when it shrinks: the filter of Pillow and torchvision.
Image resize(const Image& image, int64_t height, int64_t width);

/// Throws InputError if the image is smaller.
Image crop_centre(const Image& image, int64_t height, int64_t width);

}  // namespace plait::cli
