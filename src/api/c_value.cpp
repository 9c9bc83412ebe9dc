#include "api/c_value.hpp"

#include <dlpack/dlpack.h>

#include <cstring>

#include "api/c_status.hpp"
#include "tensor/view.hpp"

namespace plait {
namespace {

// kDLBool, which Debian 12's header is too old to name.
constexpr uint8_t bool_code = 6;

constexpr std::pair<DataType, uint8_t> dlpack_codes[] = {
    {DataType::float16, kDLFloat}, {DataType::float32, kDLFloat}, {DataType::float64, kDLFloat},
    {DataType::int8, kDLInt},      {DataType::int16, kDLInt},     {DataType::int32, kDLInt},
    {DataType::int64, kDLInt},     {DataType::uint8, kDLUInt},    {DataType::uint16, kDLUInt},
    {DataType::uint32, kDLUInt},   {DataType::uint64, kDLUInt},   {DataType::bfloat16, kDLBfloat},
    {DataType::boolean, bool_code}};

DataType from_dlpack(DLDataType given) {
  for (const auto& [type, code] : dlpack_codes) {
    if (given.code == code && given.bits == 8 * size_of(type) && given.lanes == 1) return type;
  }
  fail<UnsupportedError>("the DLPack type with code {}, {} bits and {} lanes is not supported", given.code,
                         given.bits, given.lanes);
}

DLDataType to_dlpack(DataType given) {
  for (const auto& [type, code] : dlpack_codes) {
    if (type == given) return {code, static_cast<uint8_t>(8 * size_of(type)), 1};
  }
  fail<UnsupportedError>("DLPack has no type {}", given);
}

Shape to_shape(const int64_t* sizes, size_t rank) {
  if (rank == 0) return {};
  return {std::span(detail::not_null(sizes, "shape"), rank)};
}

bool is_row_major(const Shape& shape, const int64_t* strides) {
  const Strides dense = dense_strides(shape);
  for (size_t axis = 0; strides != nullptr && axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

// A dense copy of elements that lie at those strides from `strided`'s first.
Tensor gather(const Tensor& strided, const int64_t* strides) {
  Tensor result(strided.type(), strided.shape());
  const auto shape = result.shape();
  const auto width = static_cast<int64_t>(size_of(result.type()));
  for (int64_t index = 0; index < static_cast<int64_t>(result.size()); ++index) {
    int64_t offset = 0, rest = index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      offset += rest % shape[axis] * strides[axis];
    std::memcpy(static_cast<std::byte*>(result.data()) + index * width,
                static_cast<const std::byte*>(strided.data()) + offset * width, width);
  }
  return result;
}

// Calls the deleter of a tensor, once it has been adopted.
struct Imported {
  DLManagedTensor* tensor = nullptr;
  ~Imported() {
    if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

plait_value* import_dlpack(DLManagedTensor& managed) {
  const DLTensor& given = managed.dl_tensor;
  require<InputError>(given.device.device_type == kDLCPU,
                      "the DLPack tensor is on device type {}, not the CPU",
                      static_cast<int>(given.device.device_type));
  require<InputError>(given.ndim >= 0, "the DLPack tensor has rank {}", given.ndim);
  const Shape shape = to_shape(given.shape, given.ndim);
  const auto* data =
      given.data != nullptr ? static_cast<const std::byte*>(given.data) + given.byte_offset : nullptr;
  const auto owner = std::make_shared<Imported>();
  Tensor tensor = Tensor::borrow(from_dlpack(given.dtype), shape, data, owner);
  if (!is_row_major(shape, given.strides)) tensor = gather(tensor, given.strides);
  auto* value = new plait_value{std::move(tensor)};
  // Last, so that a failure leaves the tensor to the caller.
  owner->tensor = &managed;
  return value;
}

struct Exported {
  Tensor tensor;
  Shape shape;
  Strides strides;
  DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
};

DLManagedTensor* export_dlpack(const Tensor& tensor) {
  require<UnsupportedError>(!tensor.is_sequence(), "DLPack has no sequences; export the items");
  require<UnsupportedError>(!tensor.keys(), "DLPack has no maps");
  const DLDataType type = to_dlpack(tensor.type());
  auto* exported = new Exported{tensor, tensor.shape(), dense_strides(tensor.shape())};
  exported->managed = {
      .dl_tensor = {.data = tensor.data(),
                    .device = {kDLCPU, 0},
                    .ndim = static_cast<int>(exported->shape.size()),
                    .dtype = type,
                    .shape = exported->shape.data(),
                    .strides = exported->strides.data()},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &exported->managed;
}

}  // namespace
}  // namespace plait

using plait::DataType;
using plait::Tensor;
using plait::detail::guarded;
using plait::detail::not_null;

plait_status plait_value_create(int32_t type, const int64_t* shape, size_t rank, plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    *value = new plait_value{Tensor(static_cast<DataType>(type), plait::to_shape(shape, rank))};
  });
}

plait_status plait_value_borrow(int32_t type, const int64_t* shape, size_t rank, const void* data,
                                plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    plait::require<plait::InputError>(type != PLAIT_STRING,
                                      "strings cannot be borrowed; use plait_value_strings");
    *value = new plait_value{Tensor::borrow(static_cast<DataType>(type), plait::to_shape(shape, rank), data)};
  });
}

plait_status plait_value_from_dlpack(DLManagedTensor* tensor, plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    *value = plait::import_dlpack(*not_null(tensor, "tensor"));
  });
}

plait_status plait_value_to_dlpack(const plait_value* value, DLManagedTensor** tensor) {
  return guarded([&] {
    not_null(tensor, "tensor");
    *tensor = plait::export_dlpack(not_null(value, "value")->tensor);
  });
}

plait_status plait_value_sequence(int32_t type, const plait_value* const* items, size_t count,
                                  plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    std::vector<Tensor> tensors(count);
    for (size_t i = 0; i < count; ++i) tensors[i] = not_null(not_null(items, "items")[i], "items")->tensor;
    *value = new plait_value{Tensor::sequence(static_cast<DataType>(type), std::move(tensors))};
  });
}

plait_status plait_value_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                 const size_t* lengths, plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    Tensor tensor(DataType::string, plait::to_shape(shape, rank));
    for (size_t i = 0; i < tensor.size(); ++i) {
      const char* const text = not_null(not_null(strings, "strings")[i], "strings");
      tensor.values<std::string_view>()[i] = {text, lengths != nullptr ? lengths[i] : std::strlen(text)};
    }
    *value = new plait_value{with_own_text(std::move(tensor))};
  });
}

plait_status plait_value_string(const plait_value* value, size_t index, const char** text, size_t* length) {
  return guarded([&] {
    const auto strings = not_null(value, "value")->tensor.values<std::string_view>();
    plait::require<plait::InputError>(index < strings.size(), "there is no string {}: the value has {}",
                                      index, strings.size());
    *not_null(text, "text") = strings[index].data();
    if (length != nullptr) *length = strings[index].size();
  });
}

plait_status plait_value_map(const plait_value* keys, const plait_value* values, plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    *value = new plait_value{Tensor::map(not_null(keys, "keys")->tensor, not_null(values, "values")->tensor)};
  });
}

plait_status plait_value_keys(const plait_value* map, plait_value** keys) {
  return guarded([&] {
    not_null(keys, "keys");
    plait::require<plait::InputError>(static_cast<bool>(not_null(map, "map")->tensor.keys()),
                                      "the value is not a map");
    *keys = new plait_value{map->tensor.keys()};
  });
}

plait_status plait_value_none(plait_value** value) {
  return guarded([&] {
    not_null(value, "value");
    *value = new plait_value{};
  });
}

int64_t plait_value_length(const plait_value* value) {
  return value->tensor.is_sequence() ? std::ssize(value->tensor.items()) : -1;
}

plait_status plait_value_item(const plait_value* sequence, size_t index, plait_value** item) {
  return guarded([&] {
    not_null(item, "item");
    const auto items = not_null(sequence, "sequence")->tensor.items();
    plait::require<plait::InputError>(index < items.size(), "there is no item {}: the value has {}", index,
                                      items.size());
    *item = new plait_value{items[index]};
  });
}

int32_t plait_value_type(const plait_value* value) { return static_cast<int32_t>(value->tensor.type()); }
size_t plait_value_rank(const plait_value* value) { return value->tensor.shape().size(); }
const int64_t* plait_value_shape(const plait_value* value) { return value->tensor.shape().data(); }
size_t plait_value_bytes(const plait_value* value) { return value->tensor.bytes(); }
void* plait_value_data(const plait_value* value) { return value->tensor.data(); }
void plait_value_retain(plait_value* value) { ++value->references; }

void plait_value_release(plait_value* value) {
  if (value != nullptr && --value->references == 0) delete value;
}
