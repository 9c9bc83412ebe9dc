#include "text.hpp"

#include <strings.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>

namespace plait::cli {

const char* message_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

void complain(const std::exception& error) { std::fprintf(stderr, "plait: %s\n", message_of(error)); }

std::string format_shape(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text.empty() ? "scalar" : text;
}

std::vector<int64_t> parse_shape(std::string_view text, std::string_view flag) {
  std::vector<int64_t> shape;
  if (text == "scalar") return shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto parsed = std::from_chars(next, end, shape.emplace_back());
    next = parsed.ptr;
    expect<UsageError>(parsed.ec == std::errc() && shape.back() >= 0 && (next == end || *next == 'x'),
                       "{}: '{}' is not sizes joined by x, such as 224x224", flag, text);
    if (next == end) return shape;
  }
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text.append(i == 0 ? "" : separator).append(items[i]);
  return text;
}

bool has_extension(const std::filesystem::path& name, const char* extension) {
  return strcasecmp(name.extension().c_str(), extension) == 0;
}

std::string read_file(const std::filesystem::path& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) throw InputError(std::strerror(errno));
  // In pieces, since a pipe has no size.
  std::string bytes;
  char piece[1 << 16];
  while (const size_t count = std::fread(piece, 1, sizeof piece, file.get())) bytes.append(piece, count);
  if (std::ferror(file.get()) != 0) throw InputError(std::strerror(errno));
  return bytes;
}

}  // namespace plait::cli
