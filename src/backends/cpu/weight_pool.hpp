// Memory for a model's packed weights. They are laid end to end in large blocks, so that huge pages can back
// them: that saves most of the page faults of loading, and the TLB misses of every run.
#pragma once

#include <memory>
#include <plait/tensor.hpp>

#include "base/memory.hpp"

namespace plait::cpu {

/// Keeps its block alive.
using Weights = std::shared_ptr<float>;

class WeightPool {
 public:
  /// Uninitialised.
  Weights allocate(int64_t floats);
  Weights zeros(int64_t floats);

  /// `groups` runs of a constant's elements, each padded with zeros to `padded` elements; all zeros for no
  /// constant.
  Weights padded(const Tensor& constant, int64_t groups, int64_t padded);

 private:
  std::shared_ptr<Memory> block_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace plait::cpu
