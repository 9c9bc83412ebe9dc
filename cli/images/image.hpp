// Decoding images, and the geometry of preprocessing.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Rows of pixels of channels, from 0 to 1.
struct Image {
  Image(int64_t rows, int64_t columns, int64_t channel_count);

  float* at(int64_t y, int64_t x) { return &values[(y * width + x) * channels]; }
  const float* at(int64_t y, int64_t x) const { return &values[(y * width + x) * channels]; }

  int64_t height, width, channels;
  std::vector<float> values;
};

/// Throws LimitError for a size that no camera gives.
void require_sane_size(int64_t height, int64_t width);

inline constexpr std::string_view image_formats = "JPEG, PNG, WebP, TIFF, BMP, GIF, PNM";

/// True if the bytes begin as an image of a known format does.
bool is_image(std::string_view bytes);

struct Colour {
  std::array<double, 3> rgb{1, 1, 1};
  std::string name = "white";
};

struct DecodedImage {
  Image image;
  bool shows_background;
};

/// As grey (1 channel) or RGB (3), laid over the background, and upright. Throws InputError if nothing is
/// then left to see.
DecodedImage decode_image(std::string_view bytes, int64_t channels, const Colour& background);

/// Undoes one of EXIF's orientations.
Image upright(Image image, int orientation);

/// By Pillow's numbers.
enum class Filter { bilinear = 2, bicubic = 3 };

/// Antialiased when it shrinks, as in Pillow and torchvision.
Image resize(const Image& image, int64_t height, int64_t width, Filter filter);

/// Half a pixel rounds down in transformers, and to even in torchvision. Throws InputError if the image is
/// smaller.
Image crop_centre(const Image& image, int64_t height, int64_t width, bool rounds_down);

}  // namespace plait::cli
