// onnxruntime's values: tensors, sequences and maps. A Value is a handle, and its copies share their content.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "abi.hpp"

namespace plait::ort {

struct Value {
  struct Content {
    ValueKind kind = ValueKind::tensor;
    /// Of a tensor, of a map's values, or of those of a sequence's items.
    DataType type = DataType::undefined;
    DataType key_type = DataType::undefined;  ///< of a map, or of a sequence's maps
    std::vector<int64_t> shape;
    /// A tensor of numbers. For a type of under 8 bits, it is the list of bytes into which they are packed.
    Tensor numbers;
    std::vector<std::string> strings;
    std::vector<Value> items;  ///< of a sequence; or a map's keys, in rising order, and its values
  };

  ValueKind kind() const { return content ? content->kind : ValueKind::unknown; }
  /// These throw unless it is a tensor, and one of strings.
  Content& tensor() const;
  std::vector<std::string>& strings() const;

  std::shared_ptr<Content> content;  ///< null for an optional that holds nothing
};

Value value_of(Value::Content content);

/// How many elements share a byte in onnxruntime; plait gives each a byte of its own.
size_t elements_per_byte(DataType type);

/// These share the numbers where they can.
Tensor to_plait(const Value& value);
Value from_plait(const Tensor& tensor);

/// From two tensors with as many elements. Of equal keys, the first counts.
Value make_map(const Tensor& keys, const Tensor& values);

}  // namespace plait::ort
