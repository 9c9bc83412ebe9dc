// The CPU backend: tuned kernels for float32, on the widest vectors that the processor has.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "backends/common/backend.hpp"

namespace plait::cpu {

/// The SIMD targets that this build has and this processor can run, best first: "avx512", "avx2", "neon",
/// "portable".
std::vector<std::string_view> simd_targets();

/// The first of them, or the one that PLAIT_SIMD names now. Throws DeviceError if that is not among them.
std::string_view simd_target();

/// A backend for `simd_target()`. The kernels that it compiles may outlive it. They cut their work for an L2
/// cache of `cache_bytes`, by default the processor's, which changes no result.
std::unique_ptr<Backend> make_backend(int64_t cache_bytes = 0);

}  // namespace plait::cpu
