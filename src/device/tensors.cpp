#include "device/tensors.hpp"

#include <cstring>

#include "base/error.hpp"
#include "device/host.hpp"
#include "device/registry.hpp"
#include "tensor/view.hpp"

namespace plait {

StartedDevice* device_for_tensors(std::string_view name) {
  StartedDevice& device = use_device(name);
  if (device.name() == host_name) return nullptr;
  require<DeviceError>(device.attributes().holds_tensors, "tensors cannot stay on the device '{}'; use 'cpu'",
                       name);
  return &device;
}

void copy_elements(const Tensor& to, const Tensor& from, std::optional<void*> stream) {
  const DeviceElements *target = device_elements(to), *source = device_elements(from);
  if (from.size() == 0 || (to.device() == from.device() && to.address() == from.address())) return;
  if (target == nullptr && source == nullptr) {
    std::memmove(to.data(), from.data(), from.bytes());
    return;
  }
  require<InputError>(
      target == nullptr || source == nullptr || target->device == source->device || !stream ||
          *stream == named_once(nullptr),
      "a stream belongs to one device, but the tensors lie on '{}' and '{}'; use the default stream",
      from.device(), to.device());
  if (target != nullptr && source != nullptr && target->device != source->device)
    return copy_elements(to, on_host(from, stream), stream);
  const auto queue = [&](Stream& own) {
    const CopyRows all = CopyRows::one(from.bytes());
    if (target == nullptr) return own.download(to.data(), {source->handle}, all);
    if (source == nullptr) return own.upload({target->handle}, from.data(), all);
    own.copy({target->handle}, {source->handle}, all);
  };
  use_device((target != nullptr ? target : source)->device).transfer(queue, stream);
}

Tensor copied_to(StartedDevice* device, const Tensor& tensor, std::optional<void*> stream) {
  if (device == nullptr && device_elements(tensor) == nullptr) return tensor.clone();
  require<InputError>(tensor && !tensor.is_sequence() && !tensor.keys(),
                      "only a tensor of numbers can lie on a device");
  Tensor copy;
  if (device == nullptr) {
    copy = Tensor(tensor.type(), tensor.shape());
  } else {
    const auto memory = std::make_shared<DeviceMemory>(device->allocate(tensor.bytes()));
    const auto elements = std::make_shared<DeviceElements>();
    elements->device = device->name(), elements->handle = memory->handle(), elements->owner = memory;
    copy = tensor_of(tensor.type(), tensor.shape(), elements);
  }
  copy_elements(copy, tensor, stream);
  return copy;
}

}  // namespace plait
