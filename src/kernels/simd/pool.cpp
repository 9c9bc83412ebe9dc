// Max and average pooling of channels-last rows, and the sums behind global pooling and reductions.
#include <cmath>

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// With `is_long`, a window is taken in chunks: see longest_running_sum.
template <bool is_max, bool is_long>
void pool_row(const WindowRow& window, Pooling pooling) {
  const Slide& height = window.height;
  const Slide& width = window.width;
  const TapRange rows = height.taps_inside(window.y);
  const int64_t row_step = height.dilation * width.input * window.image.stride;
  const int64_t column_step = width.dilation * window.image.stride;
  for (int64_t x = 0; x < width.output; ++x) {
    const TapRange columns = width.taps_inside(x);
    const int64_t corner =
        (height.source(window.y, rows.first) * width.input + width.source(x, columns.first)) *
        window.image.stride;
    const int64_t cells = pooling == Pooling::sum ? 1
                          : pooling == Pooling::average_with_padding
                              ? height.taps_within_padding(window.y) * width.taps_within_padding(x)
                              : rows.count() * columns.count();
    const Vec share = splat(1 / static_cast<float>(cells));
    float* out = window.out.at(x).data;
    for_vector_groups(window.channels, [&](int64_t channel, auto access, auto group) PLAIT_LAMBDA {
      constexpr int vectors = decltype(group)::value;
      if constexpr (is_long) checkpoint(rows.count() * columns.count());
      Vec results[vectors], totals[vectors];
      int64_t taken = 0;
      if constexpr (is_long) {
        PLAIT_UNROLL
        for (Vec& total : totals) total = zero();
      }
      PLAIT_UNROLL
      for (Vec& result : results) result = splat(is_max ? -std::numeric_limits<float>::infinity() : 0);
      for (int64_t row = 0; row < rows.count(); ++row) {
        for (int64_t column = 0; column < columns.count(); ++column) {
          const float* in = window.image.data + corner + row * row_step + column * column_step + channel;
          PLAIT_UNROLL
          for (int v = 0; v < vectors; ++v) {
            const Vec value = access.load(in + v * lanes);
            results[v] = is_max ? maximum(value, results[v]) : hn::Add(results[v], value);
          }
          if (!is_long || ++taken % longest_running_sum != 0) continue;
          checkpoint(longest_running_sum * vectors);
          for (int v = 0; !is_max && v < vectors; ++v) {
            totals[v] = hn::Add(totals[v], results[v]);
            results[v] = zero();
          }
        }
      }
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        if constexpr (is_long && !is_max) results[v] = hn::Add(totals[v], results[v]);
        access.store(is_max ? results[v] : hn::Mul(results[v], share), out + channel + v * lanes);
      }
    });
  }
}

}  // namespace

void pool(const WindowRow& window, Pooling pooling) {
  const bool is_long = window.height.kernel * window.width.kernel > longest_running_sum;
  if (pooling == Pooling::max)
    return (is_long ? pool_row<true, true> : pool_row<true, false>)(window, pooling);
  (is_long ? pool_row<false, true> : pool_row<false, false>)(window, pooling);
}

void sum_columns(Extent extent, ConstRows in, float divisor, float* out) {
  // Band by band, which reads memory nearly in order and keeps the rounding error of a long sum small.
  const int64_t band = summation_band(extent.rows);
  for (int64_t top = 0; top < extent.rows; top += band) {
    const int64_t bottom = std::min(extent.rows, top + band);
    checkpoint((bottom - top) * extent.columns);
    for_vector_groups(extent.columns, [&](int64_t column, auto access, auto group) PLAIT_LAMBDA {
      constexpr int vectors = decltype(group)::value;
      Vec sums[vectors];
      PLAIT_UNROLL
      for (Vec& sum : sums) sum = zero();
      for (int64_t row = top; row < bottom; ++row) {
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v)
          sums[v] = hn::Add(sums[v], access.load(in.data + row * in.stride + column + v * lanes));
      }
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        float* total = out + column + v * lanes;
        if (top > 0) sums[v] = hn::Add(sums[v], access.load(total));
        access.store(bottom == extent.rows ? hn::Div(sums[v], splat(divisor)) : sums[v], total);
      }
    });
  }
}

void extreme_rows(Extent extent, ConstRows in, float sign, float* out) {
  const Vec flip = hn::And(splat(sign), splat(-0.0F)), lowest = splat(-INFINITY);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* values = in.at(row).data;
    Vec largest[4] = {lowest, lowest, lowest, lowest};
    // Max may lose a NaN, but a sum of magnitudes is NaN only if it has one.
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    for_vector_groups(extent.columns, [&](int64_t start, auto access, auto group) PLAIT_LAMBDA {
      constexpr int vectors = decltype(group)::value;
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Vec x = access.load(values + start + v * lanes);
        largest[v] = hn::Max(largest[v], access.keep(hn::Xor(x, flip), lowest));
        sums[v] = hn::Add(sums[v], hn::Abs(x));
      }
    });
    const Vec sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    const Vec most = hn::Max(hn::Max(largest[0], largest[1]), hn::Max(largest[2], largest[3]));
    out[row] =
        hn::AllTrue(tag, hn::Eq(sum, sum)) ? hn::GetLane(hn::Xor(hn::MaxOfLanes(tag, most), flip)) : NAN;
  }
}

void sum_rows(Extent extent, ConstRows in, float divisor, float* out) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* values = in.at(row).data;
    out[row] = sum_over(extent.columns,
                        [&](int64_t i, auto access) PLAIT_LAMBDA { return access.load(values + i); }) /
               divisor;
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
