#include "tensor/data_type.hpp"

#include <iterator>

namespace plait {
namespace {

struct Description {
  std::string_view name;
  size_t size;
};

// Indexed by ONNX's element-type number.
constexpr Description descriptions[] = {
    {"undefined", 0},
    {"float32", 4},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"string", sizeof(std::string_view)},
    {"bool", 1},
    {"float16", 2},
    {"float64", 8},
    {"uint32", 4},
    {"uint64", 8},
    {"complex64", 0},
    {"complex128", 0},
    {"bfloat16", 2},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"uint4", 1},
    {"int4", 1},
    {"float4_e2m1fn", 1},
    {"float8_e8m0fnu", 1},
    {"uint2", 1},
    {"int2", 1},
    {"float6_e2m3fn", 1},
    {"float6_e3m2fn", 1},
};

Description describe(DataType type) {
  const auto number = static_cast<size_t>(type);
  return number < std::size(descriptions) ? descriptions[number] : Description{"unknown", 0};
}

}  // namespace

std::string_view name_of(DataType type) { return describe(type).name; }
size_t size_of(DataType type) { return describe(type).size; }

}  // namespace plait
