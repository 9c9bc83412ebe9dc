// Weighted sums of pixels that lie anywhere, for the operators that sample an image.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

template <bool takes_largest>
void blend_channels(const BlendedPixels& job) {
  const Vec start = splat(takes_largest ? -std::numeric_limits<float>::infinity() : 0);
  for_vector_groups(job.channels, [&](int64_t channel, auto access, auto group) PLAIT_LAMBDA {
    constexpr int vectors = decltype(group)::value;
    float* const out = job.out + channel;
    Vec results[vectors];
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) results[v] = job.continues ? access.load(out + v * lanes) : start;
    for (int64_t i = 0; i < job.count; ++i) {
      const Vec weight = splat(job.weights[i]);
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Vec value = access.load(job.pixels[i] + channel + v * lanes);
        results[v] = takes_largest ? maximum(hn::Mul(weight, value), results[v])
                                   : hn::MulAdd(weight, value, results[v]);
      }
    }
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) access.store(results[v], out + v * lanes);
  });
}

}  // namespace

void blend(const BlendedPixels& job) {
  (job.takes_largest ? blend_channels<true> : blend_channels<false>)(job);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
