// A run's own CUDA stream.
#pragma once

#include "backends/gpu/cuda/api.hpp"
#include "backends/gpu/port.hpp"

namespace plait::gpu::cuda {

std::unique_ptr<Channel> open_channel(ContextHandle context);

}  // namespace plait::gpu::cuda
