// Softmax and layer normalisation of rows.
#include <cmath>

#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

void softmax(const SoftmaxRows& job) {
  const int64_t columns = job.extent.columns;
  const Vec scale = splat(job.scale);
  const Vec lowest = splat(-std::numeric_limits<float>::infinity());
  // Each pass ends in a reduction with a long latency. Taking a few rows through each pass lets those
  // overlap.
  constexpr int64_t group = 8;
  for (int64_t top = 0; top < job.extent.rows; top += group) {
    const int64_t rows = std::min(group, job.extent.rows - top);
    float reduced[group];
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = job.in.at(top + row).data;
      const float* mask = job.mask.at(top + row).data;
      float* out = job.out.at(top + row).data;
      Vec largest = lowest;
      for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
        Vec score = hn::Mul(access.load(in + i), scale);
        if (mask != nullptr) score = hn::Add(score, access.load(mask + i));
        access.store(score, out + i);
        // A NaN may be lost here, but not from the sum.
        largest = hn::Max(largest, access.keep(score, lowest));
      });
      reduced[row] = hn::GetLane(hn::MaxOfLanes(tag, largest));
    }
    for (int64_t row = 0; row < rows; ++row) {
      float* out = job.out.at(top + row).data;
      const Vec largest = splat(reduced[row]);
      for_vector_groups(columns, [&](int64_t i, auto access, auto count) PLAIT_LAMBDA {
        constexpr int vectors = decltype(count)::value;
        Vec weights[vectors];
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v)
          weights[v] = exp_bounded(hn::Sub(access.load(out + i + v * lanes), largest));
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v) access.store(weights[v], out + i + v * lanes);
      });
      reduced[row] =
          sum_over(columns, [&](int64_t i, auto access) PLAIT_LAMBDA { return access.load(out + i); });
    }
    for (int64_t row = 0; row < rows; ++row) {
      float* out = job.out.at(top + row).data;
      if (job.nan_to_zero && std::isnan(reduced[row])) {
        std::fill_n(out, columns, 0.0F);
        continue;
      }
      const Vec share = splat(1 / reduced[row]);
      for_vectors(columns, [&](int64_t i, auto access)
                               PLAIT_LAMBDA { access.store(hn::Mul(access.load(out + i), share), out + i); });
    }
  }
}

void layer_norm(const LayerNormRows& job) {
  const int64_t columns = job.extent.columns;
  const auto count = static_cast<float>(columns);
  for (int64_t row = 0; row < job.extent.rows; ++row) {
    const float* in = job.in.at(row).data;
    float* out = job.out.at(row).data;
    // The variance comes from centred values: the mean of the squares would cancel where the mean is large.
    const Vec mean = splat(
        sum_over(columns, [&](int64_t i, auto access) PLAIT_LAMBDA { return access.load(in + i); }) / count);
    const float squares = sum_over(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec centred = hn::Sub(access.load(in + i), mean);
      return hn::Mul(centred, centred);
    });
    const Vec inverse = splat(1 / std::sqrt(squares / count + job.epsilon));
    const float* scale = job.scale;
    const float* bias = job.bias;
    for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec normal = hn::Mul(hn::Sub(access.load(in + i), mean), inverse);
      access.store(
          hn::MulAdd(normal, access.load(scale + i), bias != nullptr ? access.load(bias + i) : zero()),
          out + i);
    });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
