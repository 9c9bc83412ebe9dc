// What kernels know of the processor when a plan is made. The cache's size and the number of threads only
// steer how work is cut, which changes no result.
#pragma once

#include <cstdint>

#include "kernels/simd_target.hpp"

namespace plait::kernels {

struct Machine {
  /// A size of 0 stands for that of the processor's L2 cache. `features` include those that `target` needs.
  Machine(const SimdTarget& target, int64_t cache_bytes, Features features = processor_features());

  Machine with_threads(int64_t count) const {
    Machine machine = *this;
    machine.threads = count;
    return machine;
  }

  const SimdTarget* simd;
  /// The fastest of the target's that the features allow.
  const ByteMicroKernel* byte_product;
  int64_t l2_floats;
  int64_t threads = 1;
};

}  // namespace plait::kernels
