// Classes of element types, and their names in messages.
#pragma once

#include <plait/tensor.hpp>
#include <string>

#include "base/error.hpp"

namespace plait {

constexpr bool is_floating(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || type == DataType::float16 ||
         type == DataType::bfloat16;
}

/// The types that hold shapes and indices.
constexpr bool is_index(DataType type) { return type == DataType::int64 || type == DataType::int32; }

inline std::string to_string(DataType type) { return std::string(name_of(type)); }

}  // namespace plait

template <>
struct fmt::formatter<plait::DataType> : plait::FormatByToString {};
