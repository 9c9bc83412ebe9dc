#include "type_info.hpp"

#include <algorithm>

#include "status.hpp"
#include "value.hpp"

namespace plait::ort {
namespace {

std::shared_ptr<const TypeInfo> shared(const TypeInfo& info) {
  return std::make_shared<const TypeInfo>(info);
}

ShapeInfo declared_shape_of(const TensorInfo& info) {
  ShapeInfo result{.type = info.dtype, .has_shape = info.declared_shape.has_value()};
  for (const Dimension& size : info.declared_shape.value_or(std::vector<Dimension>())) {
    const auto* number = std::get_if<int64_t>(&size);
    const auto* name = std::get_if<std::string>(&size);
    result.sizes.push_back(number != nullptr ? *number : -1);
    result.names.push_back(name != nullptr ? *name : "");
  }
  return result;
}

ShapeInfo shape_of(const Value::Content& tensor) { return {tensor.type, true, tensor.shape}; }

}  // namespace

TypeInfo type_info_of(const TensorInfo& info) {
  TypeInfo result{declared_shape_of(info)};
  if (info.key_type != DataType::undefined) result = {MapInfo{info.key_type, shared(result)}};
  if (info.sequence) result = {SequenceInfo{shared(result)}};
  if (info.optional) result = {OptionalInfo{shared(result)}};
  return result;
}

void GetTypeInfo(const Value& value, TypeInfo*& info) {
  if (!value.content) {
    info = nullptr;
  } else if (value.kind() == ValueKind::tensor) {
    info = new TypeInfo{shape_of(*value.content)};
  } else {
    info = new TypeInfo(type_info_of({.dtype = value.content->type,
                                      .sequence = value.kind() == ValueKind::sequence,
                                      .key_type = value.content->key_type}));
  }
}

void GetTensorTypeAndShape(const Value& value, ShapeInfo*& info) {
  info = new ShapeInfo(shape_of(value.tensor()));
}

void GetOnnxTypeFromTypeInfo(const TypeInfo& info, ValueKind& kind) {
  using enum ValueKind;
  constexpr ValueKind by_alternative[] = {unknown, tensor, sequence, map, optional};
  kind = by_alternative[info.details.index()];
}

void CastTypeInfoToTensorInfo(const TypeInfo& info, const ShapeInfo*& part) {
  part = std::get_if<ShapeInfo>(&info.details);
}
void CastTypeInfoToMapTypeInfo(const TypeInfo& info, const MapInfo*& part) {
  part = std::get_if<MapInfo>(&info.details);
}

void CastTypeInfoToSequenceTypeInfo(const TypeInfo& info, const SequenceInfo*& part) {
  part = std::get_if<SequenceInfo>(&info.details);
}

void CastTypeInfoToOptionalTypeInfo(const TypeInfo& info, const OptionalInfo*& part) {
  part = std::get_if<OptionalInfo>(&info.details);
}

void GetMapKeyType(const MapInfo& map, DataType& type) { type = map.key_type; }
void GetMapValueType(const MapInfo& map, TypeInfo*& info) { info = new TypeInfo(*map.value); }
void GetSequenceElementType(const SequenceInfo& sequence, TypeInfo*& info) {
  info = new TypeInfo(*sequence.item);
}
void GetOptionalContainedTypeInfo(const OptionalInfo& optional, TypeInfo*& info) {
  info = new TypeInfo(*optional.content);
}

void CreateTensorTypeAndShapeInfo(ShapeInfo*& info) { info = new ShapeInfo{.type = DataType::float32}; }
void SetTensorElementType(ShapeInfo& info, DataType type) { info.type = type; }

void SetDimensions(ShapeInfo& info, const int64_t* sizes, size_t rank) {
  const auto given = array_of(sizes, rank, "sizes");
  info.sizes.assign(given.begin(), given.end());
  info.has_shape = true;
}

void SetSymbolicDimensions(ShapeInfo& info, const char** names, size_t count) {
  const auto given = pointers_of(names, count, "names");
  info.names.assign(given.begin(), given.end());
  info.sizes.resize(std::max(info.sizes.size(), count), -1);
  info.has_shape = true;
}

void GetTensorElementType(const ShapeInfo& info, DataType& type) { type = info.type; }
void GetDimensionsCount(const ShapeInfo& info, size_t& rank) { rank = info.sizes.size(); }
bool TensorTypeAndShape_HasShape(const ShapeInfo* info) { return info->has_shape; }

void GetDimensions(const ShapeInfo& info, int64_t* sizes, size_t count) {
  const auto room = array_of(sizes, std::min(count, info.sizes.size()), "sizes");
  std::copy_n(info.sizes.begin(), room.size(), room.begin());
}

void GetSymbolicDimensions(const ShapeInfo& info, const char** names, size_t count) {
  const auto room = array_of(names, std::min(count, info.sizes.size()), "names");
  for (size_t axis = 0; axis < room.size(); ++axis)
    room[axis] = axis < info.names.size() ? info.names[axis].c_str() : "";
}

void GetTensorShapeElementCount(const ShapeInfo& info, size_t& count) {
  count = 1;
  for (const int64_t size : info.sizes) {
    if (size < 0) {
      count = SIZE_MAX;
      return;
    }
    expect(!__builtin_mul_overflow(count, size, &count), "the shape has too many elements to count");
  }
}

}  // namespace plait::ort
