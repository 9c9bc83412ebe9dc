// From an image's file to upright pixels without alpha.
#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "images/formats.hpp"
#include "images/image.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using namespace std::string_view_literals;

/// Null for an unknown format.
auto reader_for(std::string_view bytes) -> StoredImage (*)(std::string_view) {
  if (bytes.starts_with("\xFF\xD8")) return read_jpeg;
  if (bytes.starts_with("\x89PNG")) return read_png;
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") return read_webp;
  for (const std::string_view start : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(start)) return read_tiff;
  }
  return is_simple_image(bytes) ? read_simple_image : nullptr;
}

/// A drawing with less contrast than this has gone.
constexpr float least_contrast = 0.05F;

bool is_flat(const Image& image) {
  for (size_t i = 0; i < image.values.size(); ++i) {
    if (std::abs(image.values[i] - image.values[i % image.channels]) >= least_contrast) return false;
  }
  return true;
}

}  // namespace

StoredImage::StoredImage(int64_t rows, int64_t columns) : height(rows), width(columns) {
  require_sane_size(height, width);
  rgba.resize(height * width * 4);
}

void StoredImage::widen(const uint8_t* bytes) {
  std::transform(bytes, bytes + rgba.size(), rgba.begin(), [](uint8_t byte) { return byte * 257; });
}

void fail_as_damaged(std::string_view cause) {
  throw InputError(fmt::format("the image is damaged or cut short: {}", cause));
}

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr std::string_view header = "Exif\0\0"sv;
  std::string whole(exif.begin(), exif.end());
  if (!whole.starts_with(header)) whole.insert(0, header);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(whole.data()), whole.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

bool is_image(std::string_view bytes) { return reader_for(bytes) != nullptr; }

DecodedImage decode_image(std::string_view bytes, int64_t channels, const Colour& background) {
  expect(is_image(bytes), "it is not an image ({})", image_formats);
  const StoredImage stored = reader_for(bytes)(bytes);
  Image image(stored.height, stored.width, channels);
  uint16_t least_alpha = UINT16_MAX, most_alpha = 0;
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    const uint16_t* const pixel = &stored.rgba[4 * i];
    least_alpha = std::min(least_alpha, pixel[3]);
    most_alpha = std::max(most_alpha, pixel[3]);
    const double alpha = pixel[3] / 65535.0;
    double rgb[3];
    for (int channel = 0; channel < 3; ++channel)
      rgb[channel] = pixel[channel] / 65535.0 * (stored.is_premultiplied ? 1 : alpha) +
                     (1 - alpha) * background.rgb[channel];
    // The luma of ITU-R BT.601.
    if (channels == 1) rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000;
    std::copy_n(rgb, channels, &image.values[i * channels]);
  }
  expect(most_alpha > 0, "the image is wholly transparent, so it shows nothing but the --background");
  expect(most_alpha - least_alpha < 65535 * least_contrast || !is_flat(image),
         "the image is partly transparent, and what is drawn vanishes on a {} background; give another with "
         "--background, such as {}",
         background.name, image.values[0] > 0.5F ? "black" : "white");
  return {upright(std::move(image), stored.orientation), least_alpha < UINT16_MAX};
}

}  // namespace plait::cli
