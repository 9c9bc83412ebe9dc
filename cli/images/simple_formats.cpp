// BMP, GIF and PNM, through stb.
#include <stb/stb_image.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "images/formats.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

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

}  // namespace

bool is_simple_image(std::string_view bytes) { return Encoded(bytes).is_known; }

StoredImage read_simple_image(std::string_view bytes) {
  Encoded file(bytes);
  // stb would read its samples in the wrong byte order.
  expect(!bytes.starts_with('P') || stbi_is_16_bit_from_memory(file.data, file.size) == 0,
         "it is a PNM image of 16 bits; save it as PNG");
  StoredImage image(file.height, file.width);
  Reader reader{bytes};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&Reader::callbacks, &reader, &file.width, &file.height, &file.channels, 4),
      stbi_image_free);
  if (reader.ran_out) fail_as_damaged(fmt::format("its {} bytes end too soon", bytes.size()));
  if (!pixels) fail_as_damaged(stbi_failure_reason());
  expect(file.height == image.height && file.width == image.width, "the image states two different sizes");
  image.widen(pixels.get());
  return image;
}

}  // namespace plait::cli
