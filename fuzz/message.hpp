// An ONNX model as a tree of protobuf fields, which can be changed and written again with all lengths right.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::fuzz {

/// What a field holds, by onnx.proto. The messages come first.
enum class Kind {
  model,
  graph,
  node,
  attribute,
  tensor,
  sparse_tensor,
  value_info,
  type,
  container,
  tensor_type,
  shape,
  dimension,
  function,
  opset,
  entry,
  name,  ///< of a value
  size,  ///< of an axis
  element_type,
  integer,  ///< of an attribute or a listed tensor, or a version
  real,
  data,  ///< a tensor's raw bytes
  text,  ///< an operator, a domain, or an attribute's name or string
  other,
};

struct Field {
  bool is_message() const { return kind < Kind::name && wire == 2; }
  /// The first child with that number, or null.
  Field* find(uint32_t child);

  uint32_t number = 0, wire = 2;
  Kind kind = Kind::model;
  uint64_t value = 0;  ///< of a number; a float's bits
  std::string bytes;   ///< of a string
  std::vector<Field> children;
};

/// Keeps the fields before any damage.
Field parse_model(std::string_view bytes);
std::string encode(const Field& message);

}  // namespace plait::fuzz
