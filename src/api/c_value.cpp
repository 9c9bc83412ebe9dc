#include "api/c_value.hpp"

#include <cstring>
#include <plait/device_tensor.hpp>

#include "api/c_status.hpp"
#include "tensor/view.hpp"

namespace plait {
namespace {

Shape to_shape(const int64_t* sizes, size_t rank) {
  if (rank == 0) return {};
  return {std::span(detail::not_null(sizes, "shape"), rank)};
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
    auto made = std::make_unique<plait_value>();
    made->tensor = plait::from_dlpack(not_null(tensor, "tensor"));
    *value = made.release();
  });
}

plait_status plait_value_to_dlpack(const plait_value* value, DLManagedTensor** tensor) {
  return guarded([&] {
    not_null(tensor, "tensor");
    *tensor = plait::to_dlpack(not_null(value, "value")->tensor);
  });
}

plait_status plait_value_copy_to(const plait_value* value, const char* device, void* stream,
                                 plait_value** copy) {
  return guarded([&] {
    not_null(copy, "copy");
    *copy =
        new plait_value{plait::copy_to(not_null(value, "value")->tensor, not_null(device, "device"), stream)};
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
void* plait_value_data(const plait_value* value) { return value->tensor.address(); }
const char* plait_value_device(const plait_value* value) {
  return value->tensor.device()
      .data();  // NOLINT(bugprone-suspicious-stringview-data-usage): it ends in a NUL
}
void plait_value_retain(plait_value* value) { ++value->references; }

void plait_value_release(plait_value* value) {
  if (value != nullptr && --value->references == 0) delete value;
}
