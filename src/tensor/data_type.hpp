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

/// The types of 8 bits or fewer that C++ lacks. Only reference kernels convert and move them.
constexpr bool is_narrow(DataType type) {
  return type >= DataType::float8_e4m3fn && type <= DataType::float6_e3m2fn;
}
constexpr bool is_narrow_integer(DataType type) {
  return type == DataType::int4 || type == DataType::uint4 || type == DataType::int2 ||
         type == DataType::uint2;
}
constexpr bool is_narrow_float(DataType type) { return is_narrow(type) && !is_narrow_integer(type); }

inline bool is_signed_integer(DataType type) { return name_of(type).starts_with("int"); }

/// Of an element in a file.
inline int bits_of(DataType type) {
  if (type == DataType::int2 || type == DataType::uint2) return 2;
  if (is_narrow_integer(type) || type == DataType::float4_e2m1fn) return 4;
  return type == DataType::float6_e2m3fn || type == DataType::float6_e3m2fn
             ? 6
             : 8 * static_cast<int>(size_of(type));
}

/// The types that hold shapes and indices.
constexpr bool is_index(DataType type) { return type == DataType::int64 || type == DataType::int32; }

inline std::string to_string(DataType type) { return std::string(name_of(type)); }

}  // namespace plait

template <>
struct fmt::formatter<plait::DataType> : plait::FormatByToString {};
