// What the kernels know of the processor. Cache sizes only steer how work is cut, which changes no result.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "kernels/inner.hpp"

namespace plait::kernels {

struct Machine {
  explicit Machine(const Inner& target);

  const Inner* inner;
  int64_t l1_floats, l2_floats;
};

inline int64_t tune(const char* name, int64_t value) {
  const char* text = getenv(name);
  return text ? atol(text) : value;
}

}  // namespace plait::kernels
