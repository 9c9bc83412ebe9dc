// Group and instance normalisation of dense images, with the channels first or last. Each channel's mean and
// spread are summed by themselves, and only then joined into those of its group.
#pragma once

#include "engine/pool/parallel.hpp"
#include "kernels/simd_target.hpp"

namespace plait::kernels {

class GroupNormalizer {
 public:
  struct Size {
    int64_t images = 0, channels = 0, pixels = 0, groups = 0;
    bool channels_last = false;
    float epsilon = 0;
  };
  struct Tensors {
    const float *in, *scale, *bias;
    float* out;
    float* workspace;
  };

  GroupNormalizer(const SimdTarget& simd, const Size& size) : simd_(&simd), size_(size) {}
  int64_t workspace_floats() const { return 3 * size_.images * size_.channels; }
  void run(const Parallel& parallel, const Tensors& tensors) const;

 private:
  /// One of each for every image and channel. A factor is its channel's spread until the groups are joined.
  struct Statistics {
    float *centres, *factors, *offsets;
  };

  void measure(const Parallel& parallel, const float* in, const Statistics& statistics) const;
  void join_groups(const Tensors& tensors, const Statistics& statistics) const;
  void apply(const Parallel& parallel, const Tensors& tensors, const Statistics& statistics) const;

  const SimdTarget* simd_;
  Size size_;
};

}  // namespace plait::kernels
