// Which variant of the kernels an OpenCL device gets.
#pragma once

#include "backends/gpu/opencl/devices.hpp"
#include "backends/gpu/variant.hpp"

namespace plait::gpu::opencl {

/// The one that suits the device's limits, or that PLAIT_OPENCL_VARIANT names now. Throws DeviceError if that
/// is unknown, or more than the device can run.
const Variant& choose_variant(const DeviceInfo& device);

}  // namespace plait::gpu::opencl
