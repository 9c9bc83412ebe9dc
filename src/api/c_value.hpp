// What the C interface's plait_value is a handle to.
#pragma once

#include <plait/plait.h>

#include <atomic>
#include <plait/tensor.hpp>

struct plait_value {
  plait::Tensor tensor;
  std::atomic<size_t> references = 1;
};
