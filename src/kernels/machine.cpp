#include "kernels/machine.hpp"

#include <algorithm>

#include <unistd.h>

namespace plait::kernels {
namespace {

int64_t l2_bytes() {
  // Virtual machines and Arm systems often report nothing, or a cache that several cores share.
  constexpr int64_t kib = 1024;
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported >= 256 * kib ? std::min(reported, 2048 * kib) : 512 * kib;
}

}  // namespace

Machine::Machine(const SimdTarget& target, int64_t cache_bytes, Features features)
    : simd(&target),
      byte_product(&*std::ranges::find_if(
          target.byte_products, [&](const MicroKernel& kernel) { return features.contains(kernel.needs); })),
      l2_floats((cache_bytes > 0 ? cache_bytes : l2_bytes()) / static_cast<int64_t>(sizeof(float))) {}

}  // namespace plait::kernels
