// The micro-kernel of float64 products.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

void multiply_doubles(const PlainTile<double>& job) {
  constexpr hn::ScalableTag<double> wide;
  constexpr int width = hn::MaxLanes(wide), rows = PlainTile<double>::rows,
                columns = PlainTile<double>::columns;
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
          sums[r][v] = hn::MulAdd(hn::Set(wide, job.left[r][k]), right, sums[r][v]);
      }
    }
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i) {
      double* const total = job.totals + i / vectors * columns + first + i % vectors * width;
      hn::StoreU(hn::Add(hn::LoadU(wide, total), sums[i / vectors][i % vectors]), wide, total);
    }
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
