// What the kernels know of the processor. The cache's size only steers how work is cut, which changes no
// result.
#pragma once

#include <cstdint>

#include "kernels/inner.hpp"

namespace plait::kernels {

struct Machine {
  explicit Machine(const Inner& target);

  const Inner* inner;
  int64_t l2_floats;
};

}  // namespace plait::kernels
