// UTF-8, and the cases and spaces of Unicode. No locale is consulted.
#pragma once

#include <plait/tensor.hpp>
#include <string>

namespace plait {

/// Throws Invalid, with the position of the first bad byte.
void require_utf8(std::string_view text, std::string_view what);
/// For each element of a tensor of strings, each item of a sequence, and a map's keys. Other values pass.
void require_utf8(const Tensor& value);

// The rest take valid UTF-8.

/// The bytes of the first character, of which there must be one.
inline size_t first_character_bytes(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  return std::min<size_t>(lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4, text.size());
}

size_t count_characters(std::string_view text);

/// As Python's `str.isspace`, for the first character.
bool starts_with_space(std::string_view text);

enum class LetterCase { unchanged, lower, upper };

/// Each character becomes one character, so 'ß' stays as it is.
void append_in_case(std::string_view text, LetterCase wanted, std::string& out);

}  // namespace plait
