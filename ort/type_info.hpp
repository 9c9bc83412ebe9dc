// The types and shapes of values, and of a model's inputs and outputs.
#pragma once

#include <memory>
#include <plait/model.hpp>

#include "abi.hpp"

namespace plait::ort {

struct ShapeInfo {
  DataType type = DataType::undefined;
  bool has_shape = false;
  std::vector<int64_t> sizes;      ///< -1 for one that is open
  std::vector<std::string> names;  ///< of the open ones; may be shorter than `sizes`
};

struct MapInfo {
  DataType key_type;
  std::shared_ptr<const TypeInfo> value;
};

struct SequenceInfo {
  std::shared_ptr<const TypeInfo> item;
};

struct OptionalInfo {
  std::shared_ptr<const TypeInfo> content;
};

struct TypeInfo {
  std::variant<std::monostate, ShapeInfo, SequenceInfo, MapInfo, OptionalInfo> details;
};

TypeInfo type_info_of(const TensorInfo& info);

}  // namespace plait::ort
