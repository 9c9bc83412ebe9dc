// One row of a nearest or bilinear resize of a channels-last image.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// A neighbour that has no weight is not read, so that an infinity there makes no NaN.
template <bool blends_rows, bool blends_columns>
HWY_INLINE void resample_pixel(const ResampleRow& job, const Blend& column, float* out) {
  const auto mix = [](Vec low, Vec high, float weight) PLAIT_LAMBDA {
    return hn::MulAdd(high, splat(weight), hn::Mul(low, splat(1 - weight)));
  };
  const float* const corners[2][2] = {{job.upper.at(column.low).data, job.upper.at(column.high).data},
                                      {job.lower.at(column.low).data, job.lower.at(column.high).data}};
  const float across = column.high_weight;
  const float down = job.lower_weight;
  for_vectors(job.extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
    const auto along = [&](int row) PLAIT_LAMBDA {
      const Vec low = access.load(corners[row][0] + i);
      return blends_columns ? mix(low, access.load(corners[row][1] + i), across) : low;
    };
    access.store(blends_rows ? mix(along(0), along(1), down) : along(0), out + i);
  });
}

template <bool blends_rows>
void resample_row(const ResampleRow& job) {
  for (int64_t x = 0; x < job.extent.rows; ++x) {
    if (job.columns[x].high_weight != 0) {
      resample_pixel<blends_rows, true>(job, job.columns[x], job.out.at(x).data);
    } else {
      resample_pixel<blends_rows, false>(job, job.columns[x], job.out.at(x).data);
    }
  }
}

}  // namespace

void resample(const ResampleRow& job) {
  job.lower_weight != 0 ? resample_row<true>(job) : resample_row<false>(job);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
