// Making tensors on a device, and copying them there and back. A stream here is the caller's: see
// Stream::follow. A copy starts after it, and has ended when the call returns.
#pragma once

#include "device/started_device.hpp"
#include "tensor/device_elements.hpp"

namespace plait {

/// CUDA's default stream has two names, null and 1.
inline void* named_once(void* stream) { return stream != nullptr ? stream : reinterpret_cast<void*>(1); }

/// Null for "cpu". Throws DeviceError if it cannot start, or holds no tensors.
StartedDevice* device_for_tensors(std::string_view name);

/// Both have one type and size, and either may lie anywhere.
void copy_elements(const Tensor& to, const Tensor& from, std::optional<void*> stream);

/// A new tensor. `device` is null for the host.
Tensor copied_to(StartedDevice* device, const Tensor& tensor, std::optional<void*> stream);

/// The tensor itself if it lies on the host, or else a copy.
inline Tensor on_host(const Tensor& tensor, std::optional<void*> stream) {
  return device_elements(tensor) != nullptr ? copied_to(nullptr, tensor, stream) : tensor;
}

}  // namespace plait
