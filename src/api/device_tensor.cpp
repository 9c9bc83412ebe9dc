#include <plait/device_tensor.hpp>

#include "base/error.hpp"
#include "device/tensors.hpp"
#include "tensor/view.hpp"

namespace plait {

Tensor borrow_on(std::string_view device, DataType type, std::span<const int64_t> shape, const void* address,
                 std::shared_ptr<const void> owner) {
  const StartedDevice* started = device_for_tensors(device);
  if (started == nullptr) return Tensor::borrow(type, shape, address, std::move(owner));
  require<DeviceError>(started->attributes().has_addresses,
                       "the device '{}' cannot borrow another library's memory", device);
  const auto elements = std::make_shared<DeviceElements>();
  elements->device = started->name(), elements->handle = const_cast<void*>(address),
  elements->owner = std::move(owner);
  Tensor tensor = tensor_of(type, shape, elements);
  // A kernel that reads such an element would end CUDA for the whole process.
  require<InputError>(reinterpret_cast<uintptr_t>(address) % size_of(type) == 0,
                      "a tensor of {} on '{}' is not aligned", type, device);
  return tensor;
}

Tensor copy_to(const Tensor& tensor, std::string_view device, void* stream) {
  return copied_to(device_for_tensors(device), tensor, named_once(stream));
}

void copy_into(const Tensor& target, const Tensor& source, void* stream) {
  require<InputError>(
      target.type() == source.type() && target.size() == source.size() && target.type() != DataType::string,
      "cannot copy {}{} into {}{}", source.type(), Shape(source.shape()), target.type(),
      Shape(target.shape()));
  copy_elements(target, source, named_once(stream));
}

void synchronize(std::string_view device) {
  if (StartedDevice* started = device_for_tensors(device)) started->synchronize();
}

}  // namespace plait
