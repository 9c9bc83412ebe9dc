// Reading each format of image through its library. Errors leave it to the caller to name the file.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Rows of RGBA pixels of 16 bits, as the file stores them.
struct StoredImage {
  /// Throws LimitError for a size that no camera gives.
  StoredImage(int64_t rows, int64_t columns);
  /// Takes as many pixels of 8 bits.
  void widen(const uint8_t* bytes);

  int64_t height, width;
  std::vector<uint16_t> rgba;
  bool is_premultiplied = false;  ///< the colours have been multiplied by alpha
  int orientation = 1;            ///< as EXIF counts them; 1 is upright
};

/// From EXIF data, with or without the "Exif" in front. It is 1 if there is none, or it cannot be read.
int exif_orientation(std::span<const uint8_t> exif);

[[noreturn]] void fail_as_damaged(std::string_view cause);

StoredImage read_jpeg(std::string_view bytes);
StoredImage read_png(std::string_view bytes);
/// Of these, the first frame or page.
StoredImage read_webp(std::string_view bytes);
StoredImage read_tiff(std::string_view bytes);
/// BMP, GIF and PNM.
bool is_simple_image(std::string_view bytes);
StoredImage read_simple_image(std::string_view bytes);

}  // namespace plait::cli
