#include "kernels/machine.hpp"

#include <unistd.h>

namespace plait::kernels {
namespace {

/// Virtual machines and Arm systems often report nothing, or nonsense.
int64_t cache_floats(int name, int64_t usual_kib, int64_t most_kib) {
  const int64_t kib = sysconf(name) / 1024;
  return (kib >= usual_kib / 2 ? std::min(kib, most_kib) : usual_kib) * 1024 /
         static_cast<int64_t>(sizeof(float));
}

}  // namespace

Machine::Machine(const Inner& target)
    : inner(&target),
      l1_floats(cache_floats(_SC_LEVEL1_DCACHE_SIZE, 32, 128)),
      l2_floats(cache_floats(_SC_LEVEL2_CACHE_SIZE, 512, 2048)) {}

}  // namespace plait::kernels
