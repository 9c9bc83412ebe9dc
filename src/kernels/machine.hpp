// What the kernels know of the processor. The cache's size only steers how work is cut, which changes no
// result.
#pragma once

#include <cstdint>

#include "kernels/inner.hpp"

namespace plait::kernels {

struct Machine {
  /// A size of 0 stands for that of the processor's L2 cache.
  Machine(const Inner& target, int64_t cache_bytes);

  const Inner* inner;
  int64_t l2_floats;
};

}  // namespace plait::kernels
