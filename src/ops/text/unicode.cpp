#include "ops/text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "base/checkpoint.hpp"
#include "base/error.hpp"

namespace plait {
namespace {

/// Gives its length in bytes, which is negative if the text does not start with a character.
int64_t decode_first(std::string_view text, int32_t& character) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &character);
}

size_t first_bad_byte(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    int32_t character = 0;
    const int64_t length =
        static_cast<uint8_t>(text[at]) < 0x80 ? 1 : decode_first(text.substr(at), character);
    if (length < 0) return at;
    at += length;
  }
  return std::string_view::npos;
}

}  // namespace

void require_utf8(std::string_view text, std::string_view what) {
  if (const size_t at = first_bad_byte(text); at != std::string_view::npos)
    fail("{} is not valid UTF-8: its byte {} is {:#x}", what, at, static_cast<uint8_t>(text[at]));
}

void require_utf8(const Tensor& value) {
  if (value.keys()) require_utf8(value.keys());
  if (value.type() != DataType::string) return;
  for (const Tensor& item : value.items()) require_utf8(item);
  if (value.is_sequence()) return;
  const auto texts = value.values<std::string_view>();
  for (size_t i = 0; i < texts.size(); ++i) {
    if (first_bad_byte(texts[i]) != std::string_view::npos)
      require_utf8(texts[i], fmt::format("string {}", i));
  }
}

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

bool starts_with_space(std::string_view text) {
  int32_t character = 0;
  decode_first(text, character);
  const utf8proc_property_t& is = *utf8proc_get_property(character);
  return is.category == UTF8PROC_CATEGORY_ZS || is.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         is.bidi_class == UTF8PROC_BIDI_CLASS_B || is.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

void append_in_case(std::string_view text, LetterCase wanted, std::string& out) {
  checkpoint(std::ssize(text));
  const bool lowers = wanted == LetterCase::lower;
  if (wanted == LetterCase::unchanged ||
      std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; })) {
    out += text;
    if (wanted == LetterCase::unchanged) return;
    const char first = lowers ? 'A' : 'a';
    for (char& letter : std::span(out).last(text.size()))
      letter = static_cast<char>(letter >= first && letter < first + 26 ? letter ^ 0x20 : letter);
    return;
  }
  constexpr int32_t sharp_s = 0xDF;  // utf8proc gives it a capital that Unicode's own mapping does not
  for (; !text.empty(); text.remove_prefix(first_character_bytes(text))) {
    int32_t character = 0;
    decode_first(text, character);
    if (character != sharp_s) character = lowers ? utf8proc_tolower(character) : utf8proc_toupper(character);
    uint8_t bytes[4];
    out.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(character, bytes));
  }
}

}  // namespace plait
