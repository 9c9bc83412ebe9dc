// A run's own command queue and kernel objects. OpenCL keeps a kernel's arguments in the object, so runs
// cannot share one.
#pragma once

#include "backends/gpu/opencl/api.hpp"
#include "backends/gpu/port.hpp"

namespace plait::gpu::opencl {

std::unique_ptr<Channel> open_channel(cl_context context, cl_device_id device);

}  // namespace plait::gpu::opencl
