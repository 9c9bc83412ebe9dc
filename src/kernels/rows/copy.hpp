// Copies between any two strided layouts: transposes, slices, broadcasts.
#pragma once

#include "kernels/loops.hpp"
#include "kernels/simd_target.hpp"

namespace plait::kernels {

class StridedCopy {
 public:
  /// The strides are those of the source, then of the target, whose order the loops follow.
  StridedCopy(const SimdTarget& simd, LoopNest<2> nest, size_t element_bytes);
  void run(const Parallel& parallel, const std::byte* from, std::byte* to) const;

 private:
  void copy_block(Extent extent, const std::byte* from, std::byte* to) const;

  const SimdTarget* simd_;
  LoopNest<2> planes_;
  LoopNest<2>::Loop rows_, columns_;
  int64_t element_bytes_;
  bool transposes_ = false, is_large_ = false;
};

}  // namespace plait::kernels
