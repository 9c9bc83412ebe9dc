#include <png.h>

#include "images/formats.hpp"

namespace plait::cli {
namespace {

struct PngReader {
  explicit PngReader(std::string_view bytes) : rest(bytes) {
    png_set_read_fn(png, &rest, [](png_structp reader, png_bytep data, size_t count) {
      std::string_view& left = *static_cast<std::string_view*>(png_get_io_ptr(reader));
      if (left.copy(reinterpret_cast<char*>(data), count) < count) fail_as_damaged("its bytes end too soon");
      left.remove_prefix(count);
    });
  }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  std::string_view rest;
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* message) { fail_as_damaged(message); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

StoredImage read_png(std::string_view bytes) {
  PngReader reader(bytes);
  png_read_info(reader.png, reader.info);
  StoredImage image(png_get_image_height(reader.png, reader.info),
                    png_get_image_width(reader.png, reader.info));
  png_set_expand_16(reader.png);
  png_set_gray_to_rgb(reader.png);
  png_set_add_alpha(reader.png, UINT16_MAX, PNG_FILLER_AFTER);
  png_set_swap(reader.png);
  std::vector<png_bytep> rows(image.height);
  for (int64_t y = 0; y < image.height; ++y)
    rows[y] = reinterpret_cast<png_bytep>(&image.rgba[y * image.width * 4]);
  png_read_image(reader.png, rows.data());
  // EXIF data may follow the pixels.
  png_read_end(reader.png, reader.info);
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(reader.png, reader.info, &size, &exif) != 0)
    image.orientation = exif_orientation({exif, size});
  return image;
}

}  // namespace plait::cli
