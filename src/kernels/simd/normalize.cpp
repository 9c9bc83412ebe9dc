// Softmax and layer normalisation of rows.
#include <cmath>

#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

namespace {

/// As for_vectors, with checkpoints.
template <class Body>
HWY_INLINE void for_long_row(int64_t columns, const Body& body) {
  for_stretches(columns, [&](int64_t first, int64_t count) PLAIT_LAMBDA {
    for_vectors(count, [&](int64_t i, auto access) PLAIT_LAMBDA { body(first + i, access); });
  });
}

/// Writes in * scale + mask, and returns the largest. A NaN may be lost from that, but not from the later
/// sum.
template <bool masked>
HWY_INLINE float write_scores(int64_t columns, const float* in, Vec scale, const float* mask, float* out) {
  const Vec lowest = splat(-std::numeric_limits<float>::infinity());
  Vec largest = lowest;
  for_vector_groups(columns, [&](int64_t start, auto access, auto group) PLAIT_LAMBDA {
    constexpr int vectors = decltype(group)::value;
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const int64_t i = start + v * lanes;
      Vec score = hn::Mul(access.load(in + i), scale);
      if constexpr (masked) score = hn::Add(score, access.load(mask + i));
      access.store(score, out + i);
      largest = hn::Max(largest, access.keep(score, lowest));
    }
  });
  return hn::GetLane(hn::MaxOfLanes(tag, largest));
}

/// Replaces scores by exp(score - largest) * 2^headroom, and returns their sum.
HWY_INLINE float exponentiate(int64_t columns, float* scores, Vec largest, float headroom) {
  const int64_t band = 4 * summation_band(columns / lanes) * lanes;
  Vec total = zero();
  for (float* const end = scores + columns; scores < end; scores += std::min(band, end - scores)) {
    if (columns > longest_stretch) [[unlikely]]
      checkpoint(band);
    Vec sum = zero();
    for_vector_groups(std::min(band, end - scores), [&](int64_t i, auto access, auto group) PLAIT_LAMBDA {
      constexpr int vectors = decltype(group)::value;
      Vec weights[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        weights[v] = exp_scaled(hn::Sub(access.load(scores + i + v * lanes), largest), headroom);
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        access.store(weights[v], scores + i + v * lanes);
        sum = hn::Add(sum, access.keep(weights[v], zero()));
      }
    });
    total = hn::Add(total, sum);
  }
  return hn::GetLane(hn::SumOfLanes(tag, total));
}

/// The same steps for a row that fits one vector, in registers: a load cannot take its lanes from a partial
/// store that is under way.
struct ShortRow {
  HWY_INLINE ShortRow(Partial access, Vec scores, float headroom)
      : shifted(hn::Sub(
            scores,
            hn::MaxOfLanes(tag, access.keep(scores, splat(-std::numeric_limits<float>::infinity()))))),
        weights(exp_scaled(shifted, headroom)),
        sum(hn::GetLane(hn::SumOfLanes(tag, access.keep(weights, zero())))) {}

  Vec shifted, weights;
  float sum;
};

}  // namespace

void softmax(const SoftmaxRows& job) {
  const int64_t columns = job.extent.columns;
  const Vec scale = splat(job.scale);
  if (columns < lanes && job.mask.data == nullptr && job.shares == nullptr && !job.nan_to_zero) {
    const Partial access{columns};
    for (int64_t row = 0; row < job.extent.rows; ++row) {
      const ShortRow each(access, hn::Mul(access.load(job.in.at(row).data), scale), denormal_headroom);
      access.store(hn::Mul(each.weights, splat(1 / each.sum)), job.out.at(row).data);
    }
    return;
  }
  // The division takes the headroom out again. Rows that are left undivided go into a product, which flushes.
  const float headroom = job.shares != nullptr ? 0 : denormal_headroom;
  // Each pass ends in a reduction with a long latency. Taking a few rows through each pass lets those
  // overlap.
  constexpr int64_t group = 4;
  for (int64_t top = 0; top < job.extent.rows; top += group) {
    const int64_t rows = std::min(group, job.extent.rows - top);
    const Rows out = job.out.at(top);
    float reduced[group];
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = job.in.at(top + row).data;
      const float* mask = job.mask.at(top + row).data;
      reduced[row] = -std::numeric_limits<float>::infinity();
      for_stretches(columns, [&](int64_t first, int64_t count) PLAIT_LAMBDA {
        float* const scores = out.at(row, first).data;
        reduced[row] = std::max(
            reduced[row], mask != nullptr ? write_scores<true>(count, in + first, scale, mask + first, scores)
                                          : write_scores<false>(count, in + first, scale, mask, scores));
      });
    }
    for (int64_t row = 0; row < rows; ++row)
      reduced[row] = exponentiate(columns, out.at(row).data, splat(reduced[row]), headroom);
    for (int64_t row = 0; row < rows; ++row) {
      float* weights = out.at(row).data;
      float share = 1 / reduced[row];
      if (job.nan_to_zero && std::isnan(share)) {
        std::fill_n(weights, columns, 0.0F);
        share = 1;
      }
      if (job.shares != nullptr) {
        job.shares[top + row] = share;
        continue;
      }
      for_long_row(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
        access.store(hn::Mul(access.load(weights + i), splat(share)), weights + i);
      });
    }
  }
}

void log_softmax(Extent extent, ConstRows in, Rows out) {
  if (const Partial access{extent.columns}; extent.columns < lanes) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const ShortRow each(access, access.load(in.at(row).data), 0);
      access.store(hn::Sub(each.shifted, splat(std::log(each.sum))), out.at(row).data);
    }
    return;
  }
  // As in softmax, a few rows go through each pass together.
  constexpr int64_t group = 4;
  for (int64_t top = 0; top < extent.rows; top += group) {
    const int64_t rows = std::min(group, extent.rows - top);
    float largest[group], sums[group];
    for (int64_t row = 0; row < rows; ++row) {
      largest[row] = -std::numeric_limits<float>::infinity();
      for_stretches(extent.columns, [&](int64_t first, int64_t count) PLAIT_LAMBDA {
        largest[row] =
            std::max(largest[row], write_scores<false>(count, in.at(top + row, first).data, splat(1), nullptr,
                                                       out.at(top + row, first).data));
      });
    }
    for (int64_t row = 0; row < rows; ++row)
      sums[row] = exponentiate(extent.columns, out.at(top + row).data, splat(largest[row]), 0);
    for (int64_t row = 0; row < rows; ++row) {
      const Vec peak = splat(largest[row]), log_sum = splat(std::log(sums[row]));
      const float* from = in.at(top + row).data;
      float* to = out.at(top + row).data;
      for_long_row(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
        access.store(hn::Sub(hn::Sub(access.load(from + i), peak), log_sum), to + i);
      });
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
    const auto element = [&](int64_t i, auto access) PLAIT_LAMBDA { return access.load(in + i); };
    const Vec mean = splat(job.centres ? sum_over(columns, element) / count : 0);
    const float squares = sum_over(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec centred = hn::Sub(access.load(in + i), mean);
      return hn::Mul(centred, centred);
    });
    const Vec inverse = splat(1 / std::sqrt(squares / count + job.epsilon));
    const float* scale = job.scale;
    const float* bias = job.bias;
    for_long_row(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec normal = hn::Mul(hn::Sub(access.load(in + i), mean), inverse);
      access.store(
          hn::MulAdd(normal, access.load(scale + i), bias != nullptr ? access.load(bias + i) : zero()),
          out + i);
    });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
