// The micro-kernel of float64 products.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

template <int rows>
void multiply_rows_of_doubles(const PlainTile<double>& job, int top) {
  constexpr hn::ScalableTag<double> wide;
  constexpr int width = hn::MaxLanes(wide), columns = PlainTile<double>::columns;
  // At most four vectors of each row at a time, which leaves registers for the factors.
  constexpr int vectors = std::min(columns / width, 4);
  for (int64_t first = 0; first < columns; first += vectors * width) {
    hn::Vec<decltype(wide)> sums[rows][vectors];
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = hn::Zero(wide);
    const double* panel = job.panel + first;
    for (int64_t k = 0; k < job.depth; ++k, panel += columns) {
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const auto right = hn::LoadU(wide, panel + v * width);
        PLAIT_UNROLL
        for (int r = 0; r < rows; ++r)
          sums[r][v] = hn::MulAdd(hn::Set(wide, job.left[top + r][k]), right, sums[r][v]);
      }
    }
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i) {
      double* const total = job.totals + (top + i / vectors) * columns + first + i % vectors * width;
      hn::StoreU(hn::Add(hn::LoadU(wide, total), sums[i / vectors][i % vectors]), wide, total);
    }
  }
}

}  // namespace

void multiply_doubles(const PlainTile<double>& job) {
  constexpr int rows = PlainTile<double>::rows, half = rows / 2;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (job.wanted_rows > half) return multiply_rows_of_doubles<rows>(job, 0);
  }
  for (int top = 0; top < job.wanted_rows; top += half) multiply_rows_of_doubles<half>(job, top);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
