// Sums of squared distances from a centre, from which variances come without cancellation.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

void spread_columns(Extent extent, ConstRows in, const float* centres, float* out) {
  std::fill_n(out, extent.columns, 0.0F);
  const int64_t band = summation_band(extent.rows);
  for (int64_t top = 0; top < extent.rows; top += band) {
    const int64_t bottom = std::min(extent.rows, top + band);
    checkpoint((bottom - top) * extent.columns);
    for_vectors(extent.columns, [&](int64_t column, auto access) PLAIT_LAMBDA {
      const Vec centre = access.load(centres + column);
      // Two sums in turn, so that neither waits for its last addition.
      Vec sum = zero();
      Vec other = zero();
      for (int64_t row = top; row < bottom; ++row) {
        const Vec distance = hn::Sub(access.load(in.data + row * in.stride + column), centre);
        const Vec next = hn::MulAdd(distance, distance, other);
        other = sum;
        sum = next;
      }
      access.store(hn::Add(access.load(out + column), hn::Add(sum, other)), out + column);
    });
  }
}

void spread_rows(Extent extent, ConstRows in, const float* centres, float* out) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* values = in.at(row).data;
    const Vec centre = splat(centres[row]);
    out[row] = sum_over(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec distance = hn::Sub(access.load(values + i), centre);
      return hn::Mul(distance, distance);
    });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
