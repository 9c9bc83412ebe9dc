// What a value of a graph is. Only a dynamic operator takes or makes anything but a tensor.
#pragma once

#include <string>

#include "tensor/data_type.hpp"

namespace plait {

/// An optional may hold nothing. The `maps` are sequences of maps, as ZipMap makes them.
enum class ValueKind : uint8_t {
  tensor,
  sequence,
  optional_tensor,
  optional_sequence,
  integer_map,
  string_map,
  integer_maps,
  string_maps,
};

constexpr bool is_optional(ValueKind kind) {
  return kind == ValueKind::optional_tensor || kind == ValueKind::optional_sequence;
}

/// `undefined` unless it is a map, or a sequence of them.
constexpr DataType key_type(ValueKind kind) {
  if (kind == ValueKind::integer_map || kind == ValueKind::integer_maps) return DataType::int64;
  return kind == ValueKind::string_map || kind == ValueKind::string_maps ? DataType::string
                                                                         : DataType::undefined;
}

/// What an optional holds. Any other kind stays as it is.
constexpr ValueKind content_of(ValueKind kind) {
  if (kind == ValueKind::optional_tensor) return ValueKind::tensor;
  return kind == ValueKind::optional_sequence ? ValueKind::sequence : kind;
}

/// Of tensors or of maps, and perhaps optional.
constexpr bool is_sequence(ValueKind kind) {
  return content_of(kind) == ValueKind::sequence || kind == ValueKind::integer_maps ||
         kind == ValueKind::string_maps;
}

/// Whether a value of this kind has a shape that a fact or a file can state.
constexpr bool has_own_shape(ValueKind kind) { return content_of(kind) == ValueKind::tensor; }

/// An optional stays as it is. Throws UnsupportedError for maps.
inline ValueKind optional_of(ValueKind kind) {
  require<UnsupportedError>(key_type(kind) == DataType::undefined, "optional maps are not supported");
  return is_sequence(kind) ? ValueKind::optional_sequence : ValueKind::optional_tensor;
}

/// Such as "sequence(float32[2])". `sizes` is the part in brackets, which a map does not have.
inline std::string describe_value(DataType type, std::string_view sizes, bool sequence, bool optional,
                                  DataType keys) {
  std::string text =
      keys == DataType::undefined ? fmt::format("{}{}", type, sizes) : fmt::format("map({}, {})", keys, type);
  if (sequence) text = fmt::format("sequence({})", text);
  return optional ? fmt::format("optional({})", text) : text;
}

}  // namespace plait
