// The OpenCL devices, as the registry knows them.
#pragma once

#include "device/registry.hpp"

namespace plait::gpu::opencl {

/// Nothing touches OpenCL until one of its functions is called.
DeviceKind device_kind();

}  // namespace plait::gpu::opencl
