#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "array_files.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr std::pair<std::string_view, DataType> type_codes[] = {
    {"f2", DataType::float16}, {"f4", DataType::float32}, {"f8", DataType::float64},
    {"b1", DataType::boolean}, {"i1", DataType::int8},    {"i2", DataType::int16},
    {"i4", DataType::int32},   {"i8", DataType::int64},   {"u1", DataType::uint8},
    {"u2", DataType::uint16},  {"u4", DataType::uint32},  {"u8", DataType::uint64}};

// The header is a Python dict. This is what follows a key's colon, to the header's end.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of(' ', std::min(header.find(':', header.find(key)), header.size()) + 1);
  expect(start != std::string_view::npos, "the .npy header has no '{}'", key);
  return header.substr(start);
}

std::vector<int64_t> parse_tuple(std::string_view text) {
  const size_t close = text.find(')');
  expect(text.starts_with('(') && close != std::string_view::npos, "the .npy header's shape is not a tuple");
  std::vector<int64_t> sizes;
  // Python 2 wrote an L after each size.
  for (size_t at = 1; (at = text.find_first_not_of(" ,L", at)) < close;) {
    const auto parsed = std::from_chars(&text[at], &text[close], sizes.emplace_back());
    expect(parsed.ec == std::errc(), "the .npy header's shape {} is not sizes", text.substr(0, close + 1));
    at = parsed.ptr - text.data();
  }
  return sizes;
}

Tensor from_fortran_order(const Tensor& stored) {
  Tensor result(stored.type(), stored.shape());
  const size_t width = size_of(stored.type());
  for (size_t from = 0; from < stored.size(); ++from) {
    size_t to = 0, rest = from;
    for (const int64_t size : stored.shape()) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(static_cast<char*>(result.data()) + to * width,
                static_cast<const char*>(stored.data()) + from * width, width);
  }
  return stored.type() == DataType::string ? result.clone() : result;
}

/// Each string is `length` characters of UTF-32, and filled up with zeros.
Tensor from_characters(const std::vector<int64_t>& shape, int64_t length, const Tensor& characters) {
  std::vector<std::string> strings(characters.size() / length);
  for (size_t i = 0; i < strings.size(); ++i) {
    for (const int32_t character : characters.values<int32_t>().subspan(i * length, length)) {
      expect(utf8proc_codepoint_valid(character), "string {} is not valid Unicode", i);
      uint8_t bytes[4];
      strings[i].append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(character, bytes));
    }
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Tensor::strings(shape, std::vector<std::string_view>(strings.begin(), strings.end()));
}

/// The reverse, as [strings, length].
Tensor to_characters(const Tensor& strings) {
  const auto texts = strings.values<std::string_view>();
  const auto decode = [](std::string_view text, int32_t* out, int64_t room) {
    const int64_t count = utf8proc_decompose(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                                             out, room, utf8proc_option_t(0));
    expect(count >= 0, "a string is not valid UTF-8");
    return count;
  };
  int64_t length = 1;
  for (const std::string_view text : texts) length = std::max(length, decode(text, nullptr, 0));
  Tensor characters(DataType::int32, {std::ssize(texts), length});
  std::ranges::fill(characters.values<int32_t>(), 0);
  for (size_t i = 0; i < texts.size(); ++i)
    decode(texts[i], &characters.values<int32_t>()[i * length], length);
  return characters;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  expect(bytes.starts_with(npy_magic) && bytes.size() >= 12, "it is not a whole .npy file");
  const int version = static_cast<unsigned char>(bytes[6]);
  expect(version >= 1 && version <= 3, "it is version {} of .npy; 1 to 3 are known", version);
  const size_t header_start = version == 1 ? 10 : 12;
  size_t header_size = 0;
  std::memcpy(&header_size, &bytes[8], header_start - 8);
  expect(header_size <= bytes.size() - header_start, "the .npy header is cut short");
  const std::string_view header = bytes.substr(header_start, header_size);

  // Such as '<f4': a quote, the byte order, the type's code.
  const std::string_view description = value_of(header, "descr");
  const auto* code = std::find_if(std::begin(type_codes), std::end(type_codes), [&](const auto& entry) {
    return description.size() > 4 && description.substr(2, 2) == entry.first &&
           description[4] == description[0];
  });
  int64_t length = 0;
  if (description.size() > 4 && description[2] == 'U')
    std::from_chars(&description[3], description.data() + description.size(), length);
  expect(code != std::end(type_codes) || length > 0, "its type {} is not a number, bool or unicode",
         description.substr(0, description.find(',')));

  const std::vector<int64_t> shape = parse_tuple(value_of(header, "shape"));
  std::vector<int64_t> stored = shape;
  if (length > 0) stored.push_back(length);
  Tensor tensor = from_bytes(length > 0 ? DataType::int32 : code->second, stored,
                             bytes.substr(header_start + header_size));
  if (description[1] == '>') {
    auto* data = static_cast<char*>(tensor.data());
    const size_t width = size_of(tensor.type());
    for (size_t at = 0; at < tensor.bytes(); at += width) std::reverse(data + at, data + at + width);
  }
  if (length > 0) tensor = from_characters(shape, length, tensor);
  return value_of(header, "fortran_order").starts_with("True") ? from_fortran_order(tensor) : tensor;
}

std::string to_npy(const Tensor& tensor) {
  // What numpy lacks, these two hold exactly.
  const DataType type = tensor.type(), wide = is_floating(type) ? DataType::float32 : DataType::int8;
  const Tensor stored = type == DataType::string ? to_characters(tensor)
                        : is_exotic(type)        ? cast(tensor, wide)
                                                 : tensor;
  const auto* code = std::find_if(std::begin(type_codes), std::end(type_codes),
                                  [&](const auto& entry) { return entry.second == stored.type(); });
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header = fmt::format(
      "{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
      type == DataType::string ? fmt::format("U{}", stored.shape()[1]) : std::string(code->first), sizes);
  // With the 10 bytes before it and its newline, the header fills a multiple of 64.
  header += std::string(63 - (header.size() + 10) % 64, ' ') + '\n';

  std::string bytes(npy_magic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return bytes.append(header).append(static_cast<const char*>(stored.data()), stored.bytes());
}

}  // namespace plait::cli
