// The devices of all OpenCL platforms, and what each reports of itself.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/opencl/api.hpp"

namespace plait::gpu::opencl {

struct DeviceInfo {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  cl_device_type type = 0;
  std::string description;
  std::string
      identity;  ///< all that a compiled program depends on: the device, the driver and their versions
  size_t group_size = 0;  ///< the largest along the first axis
  cl_ulong local_bytes = 0;
  cl_ulong buffer_bytes = 0;  ///< the largest allocation
  cl_uint vector_floats = 0;
  cl_uint compute_units = 1;
  bool divides_exactly = false;  ///< it can round quotients and square roots correctly, if it is asked to
};

/// Those that can run plait's kernels, GPUs first. There is one at least, or this throws a DeviceError that
/// says what to install. One thread at a time may call it.
std::vector<DeviceInfo> find_devices();

}  // namespace plait::gpu::opencl
