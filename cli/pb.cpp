#include <protozero/pbf_reader.hpp>

#include "array_files.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using Wire = protozero::pbf_wire_type;

// The fields of TensorProto.
enum Field : uint32_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  string_data = 6,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
};

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A repeated field may be packed or not.
void read_integers(protozero::pbf_reader& message, std::vector<int64_t>& values) {
  if (message.wire_type() == Wire::varint) return values.push_back(message.get_int64());
  expect(message.wire_type() == Wire::length_delimited, "field {} does not hold integers", message.tag());
  for (const int64_t value : message.get_packed_int64()) values.push_back(value);
}

std::string read_bytes(protozero::pbf_reader& message) {
  if (message.wire_type() == Wire::fixed32) return bytes_of(message.get_fixed32());
  if (message.wire_type() == Wire::fixed64) return bytes_of(message.get_fixed64());
  expect(message.wire_type() == Wire::length_delimited, "field {} does not hold bytes", message.tag());
  return message.get_bytes();
}

NamedTensor parse(protozero::pbf_reader message) {
  std::string tensor_name, data;
  std::vector<std::string> strings;
  std::vector<int64_t> shape, types, integers;
  while (message.next()) {
    switch (message.tag()) {
      case dims:
        read_integers(message, shape);
        break;
      case data_type:
        read_integers(message, types);
        break;
      case int32_data:
      case int64_data:
      case uint64_data:
        read_integers(message, integers);
        break;
      case float_data:
      case double_data:
      case raw_data:
        data += read_bytes(message);
        break;
      case string_data:
        strings.push_back(read_bytes(message));
        break;
      case name:
        tensor_name = read_bytes(message);
        break;
      default:
        message.skip();
    }
  }
  expect(!types.empty(), "it is not an ONNX tensor: it has no element type");
  const auto type = static_cast<DataType>(types.back());
  if (type == DataType::string)
    return {tensor_name,
            Tensor::strings(shape, std::vector<std::string_view>(strings.begin(), strings.end()))};
  expect(!is_exotic(type) || name_of(type).starts_with("float8") || type == DataType::bfloat16,
         "a .pb file of {} cannot be read; give a .npy file of a wider type", name_of(type));
  // Every narrow type, the 16-bit floats too, lies in the low bytes of an integer.
  for (const int64_t value : integers) data += bytes_of(value).substr(0, size_of(type));
  return {tensor_name, from_bytes(type, shape, data)};
}

}  // namespace

NamedTensor parse_pb(std::string_view bytes) {
  try {
    return parse({bytes.data(), bytes.size()});
  } catch (const protozero::exception& error) {
    throw InputError(fmt::format("it is not a whole ONNX tensor: {}", error.what()));
  }
}

}  // namespace plait::cli
