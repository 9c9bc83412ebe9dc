// Group and instance normalisation of dense images, with the channels first or last. Each channel's mean and
// spread are summed by themselves, and only then joined into those of its group.
#pragma once

#include "engine/pool/workforce.hpp"
#include "kernels/inner.hpp"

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

  GroupNormalizer(const Inner& inner, const Size& size) : inner_(&inner), size_(size) {}
  int64_t workspace_floats() const { return 3 * size_.images * size_.channels; }
  void run(const Workforce& workforce, const Tensors& tensors) const;

 private:
  /// One of each for every image and channel. A factor is its channel's spread until the groups are joined.
  struct Statistics {
    float *centres, *factors, *offsets;
  };

  void measure(const Workforce& workforce, const float* in, const Statistics& statistics) const;
  void join_groups(const Tensors& tensors, const Statistics& statistics) const;
  void apply(const Workforce& workforce, const Tensors& tensors, const Statistics& statistics) const;

  const Inner* inner_;
  Size size_;
};

}  // namespace plait::kernels
