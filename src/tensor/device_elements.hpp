// The elements of a tensor that lies on a device.
#pragma once

#include <atomic>
#include <optional>
#include <plait/tensor.hpp>

namespace plait {

struct DeviceElements {
  std::string_view device;  ///< the name of a started one
  void* handle = nullptr;
  std::shared_ptr<const void> owner;
  /// The caller's stream in the run that made them. It may still be using them after the last handle has
  /// gone, so only a run that follows that stream may have their memory.
  std::optional<void*> stream;
  /// False once another stream may be using them.
  std::atomic<bool> may_recycle = false;
};

/// Throws InputError for strings, and if the handle is null but there are elements.
Tensor tensor_of(DataType type, std::span<const int64_t> shape, std::shared_ptr<DeviceElements> elements);

/// Null for a tensor of the host's.
DeviceElements* device_elements(const Tensor& tensor);

}  // namespace plait
