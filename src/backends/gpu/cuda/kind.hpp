// NVIDIA's devices, as the registry knows them.
#pragma once

#include "device/registry.hpp"

namespace plait::gpu::cuda {

/// Nothing touches CUDA until one of its functions is called.
DeviceKind device_kind();

}  // namespace plait::gpu::cuda
