#include <dlpack/dlpack.h>

#include <cstring>
#include <plait/device_tensor.hpp>

#include "base/checked.hpp"
#include "device/registry.hpp"
#include "device/tensors.hpp"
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

DataType type_from_dlpack(DLDataType given) {
  for (const auto& [type, code] : dlpack_codes) {
    if (given.code == code && given.bits == 8 * size_of(type) && given.lanes == 1) return type;
  }
  fail<UnsupportedError>("the DLPack type with code {}, {} bits and {} lanes is not supported", given.code,
                         given.bits, given.lanes);
}

DLDataType type_to_dlpack(DataType given) {
  for (const auto& [type, code] : dlpack_codes) {
    if (type == given) return {code, static_cast<uint8_t>(8 * size_of(type)), 1};
  }
  fail<UnsupportedError>("DLPack has no type {}", given);
}

bool is_row_major(const Shape& shape, const int64_t* strides) {
  const Strides dense = dense_strides(shape);
  for (size_t axis = 0; strides != nullptr && axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

/// A dense copy of elements that lie at those strides from `first`, on the host.
Tensor gathered(DataType type, const Shape& shape, const std::byte* first, const int64_t* strides) {
  Tensor result(type, shape);
  const auto width = static_cast<int64_t>(size_of(type));
  for (int64_t index = 0; index < static_cast<int64_t>(result.size()); ++index) {
    int64_t offset = 0, rest = index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      offset += rest % shape[axis] * strides[axis];
    std::memcpy(static_cast<std::byte*>(result.data()) + index * width, first + offset * width, width);
  }
  return result;
}

/// A dense copy of elements that lie at those strides from `strided`'s first. It is made on the host.
Tensor made_dense(const Tensor& strided, const int64_t* strides, std::optional<void*> stream) {
  const Shape shape = strided.shape();
  const auto* first = static_cast<const std::byte*>(strided.address());
  if (device_elements(strided) == nullptr) return gathered(strided.type(), shape, first, strides);
  if (!stream)
    fail<InputError>("the DLPack tensor on '{}' is not dense and row-major; make it contiguous",
                     strided.device());
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& bound = strides[axis] < 0 ? lowest : highest;
    bound = checked_add(bound, checked_multiply(shape[axis] - 1, strides[axis]));
  }
  const int64_t before = -lowest * static_cast<int64_t>(size_of(strided.type()));
  const Tensor spanned =
      copy_to(borrow_on(strided.device(), strided.type(), Shape{highest - lowest + 1}, first - before), "cpu",
              *stream);
  return copy_to(
      gathered(strided.type(), shape, static_cast<const std::byte*>(spanned.data()) + before, strides),
      strided.device(), *stream);
}

// Calls the deleter of a tensor, once it has been adopted.
struct Imported {
  DLManagedTensor* tensor = nullptr;
  ~Imported() {
    if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

struct Exported {
  Tensor tensor;
  Shape shape;
  Strides strides;
  DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
};

DLDevice dlpack_device(std::string_view name) {
  if (name == "cpu") return {kDLCPU, 0};
  require<UnsupportedError>(find_kind(name).type_id == kDLCUDA,
                            "DLPack cannot share a tensor on '{}'; copy it to 'cpu'", name);
  const size_t colon = name.find(':');
  return {kDLCUDA, colon == std::string_view::npos ? 0 : std::stoi(std::string(name.substr(colon + 1)))};
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* tensor, std::optional<void*> stream) {
  const DLTensor& given = tensor->dl_tensor;
  require<InputError>(given.device.device_type == kDLCPU || given.device.device_type == kDLCUDA,
                      "the DLPack tensor is on device type {}, not the CPU or CUDA",
                      static_cast<int>(given.device.device_type));
  require<InputError>(given.ndim >= 0, "the DLPack tensor has rank {}", given.ndim);
  require<InputError>(given.ndim == 0 || given.shape != nullptr, "the DLPack tensor's shape is null");
  const Shape shape(std::span<const int64_t>(given.shape, given.ndim));
  const auto* data =
      given.data != nullptr ? static_cast<const std::byte*>(given.data) + given.byte_offset : nullptr;
  const auto owner = std::make_shared<Imported>();
  const std::string device =
      given.device.device_type == kDLCPU ? "cpu" : fmt::format("cuda:{}", given.device.device_id);
  Tensor result = borrow_on(device, type_from_dlpack(given.dtype), shape, data, owner);
  if (result.size() > 0 && !is_row_major(shape, given.strides))
    result = made_dense(result, given.strides, stream);
  // Last, so that a failure leaves the tensor to the caller.
  owner->tensor = tensor;
  return result;
}

DLManagedTensor* to_dlpack(const Tensor& tensor, std::optional<void*> stream) {
  require<UnsupportedError>(!tensor.is_sequence(), "DLPack has no sequences; export the items");
  require<UnsupportedError>(!tensor.keys(), "DLPack has no maps");
  const DLDataType type = type_to_dlpack(tensor.type());
  const DLDevice device = dlpack_device(tensor.device());
  DeviceElements* elements = device_elements(tensor);
  if (elements != nullptr && (!stream || elements->stream != named_once(*stream)))
    elements->may_recycle = false;
  auto* exported = new Exported{tensor, tensor.shape(), dense_strides(tensor.shape())};
  exported->managed = {
      .dl_tensor = {.data = tensor.address(),
                    .device = device,
                    .ndim = static_cast<int>(exported->shape.size()),
                    .dtype = type,
                    .shape = exported->shape.data(),
                    .strides = exported->strides.data()},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &exported->managed;
}

}  // namespace plait
