// Finds the one EXIF field that changes what an image shows. stb_image skips EXIF data.
#include "image.hpp"

namespace plait::cli {
namespace {

// Reading past the end gives 0, which ends every search below.
size_t number_at(std::string_view bytes, size_t at, size_t width, bool big_endian = true) {
  if (at + width > bytes.size()) return 0;
  size_t value = 0;
  for (size_t i = 0; i < width; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : width - 1 - i)]);
  }
  return value;
}

// A segment is a marker, a length that counts itself, and data.
std::string_view exif_of_jpeg(std::string_view bytes) {
  constexpr size_t application_1 = 0xFFE1, start_of_scan = 0xFFDA;
  constexpr std::string_view prefix("Exif\0\0", 6);
  for (size_t at = 2; at + 4 < bytes.size(); at += 2 + number_at(bytes, at + 2, 2)) {
    const size_t marker = number_at(bytes, at, 2);
    if (marker == start_of_scan || marker >> 8 != 0xFF) break;
    const std::string_view data = bytes.substr(at + 4);
    if (marker == application_1 && data.starts_with(prefix)) return data.substr(prefix.size());
  }
  return {};
}

// A chunk is a length, a name, data and a checksum.
std::string_view exif_of_png(std::string_view bytes) {
  for (size_t at = 8; at + 8 < bytes.size(); at += 12 + number_at(bytes, at, 4)) {
    if (bytes.substr(at + 4, 4) == "eXIf") return bytes.substr(at + 8);
  }
  return {};
}

}  // namespace

int exif_orientation(std::string_view bytes) {
  constexpr size_t orientation_tag = 0x0112, entry_size = 12;
  const std::string_view exif = bytes.starts_with("\xFF\xD8")  ? exif_of_jpeg(bytes)
                                : bytes.starts_with("\x89PNG") ? exif_of_png(bytes)
                                                               : "";
  const auto read = [&](size_t at, size_t width) {
    return number_at(exif, at, width, exif.starts_with("MM"));
  };
  const size_t directory = read(4, 4);
  for (size_t i = 0; i < read(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * entry_size, value = read(entry + 8, 2);
    if (read(entry, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace plait::cli
