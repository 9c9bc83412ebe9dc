#include "kernels/machine.hpp"

#include <unistd.h>

namespace plait::kernels {

Machine::Machine(const Inner& target) : inner(&target) {
  // Virtual machines and Arm systems often report nothing, or a cache that several cores share.
  constexpr int64_t kib = 1024;
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  l2_floats = (reported >= 256 * kib ? std::min(reported, 2048 * kib) : 512 * kib) /
              static_cast<int64_t>(sizeof(float));
}

}  // namespace plait::kernels
