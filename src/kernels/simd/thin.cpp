// Products with a few rows. They use each weight once, so they should wait for nothing but the memory.
#include "kernels/simd/pieces.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// Enough sums to hide the latency of a multiply-add. Spread over several panels, they also keep several
/// streams of reads in flight.
constexpr int sum_count = 8;
constexpr int64_t panel_width = panel_vectors * lanes;

template <Storage storage, int rows, int vectors, class Access>
HWY_INLINE void multiply_group(const PanelProduct& job, RightSteps steps, int64_t column, Access access) {
  const auto for_sums = [&](const auto& body) PLAIT_LAMBDA {
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) {
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) body(r, v, column + v * lanes);
    }
  };
  Vec sums[rows][vectors];
  for_sums([&](int r, int v, int64_t at) PLAIT_LAMBDA {
    sums[r][v] = job.accumulate        ? access.load(job.out.at(r, at).data)
                 : job.bias != nullptr ? load(job.bias + at)
                                       : zero();
  });

  using Element = std::conditional_t<storage == Storage::floats, float, uint16_t>;
  const auto load_weights = [&](const Element* from) PLAIT_LAMBDA {
    if constexpr (storage == Storage::floats) {
      return access.load(from);
    } else {
      return load_narrow<storage>(from);
    }
  };
  const Element* right =
      static_cast<const Element*>(job.panel) + column / panel_width * steps.panel + column % panel_width;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const float* left[rows];
    for (int r = 0; r < rows; ++r) {
      left[r] = job.left.pointers != nullptr
                    ? job.left.pointers[tap * job.left.pointer_stride + r] + job.left.offset
                    : job.left.rows.at(r).data;
    }
    for (int64_t k = 0; k < job.depth; ++k, right += steps.depth) {
      Vec factors[rows];
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) factors[r] = splat(left[r][k]);
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Vec weights = load_weights(right + v / panel_vectors * steps.panel + v % panel_vectors * lanes);
        PLAIT_UNROLL
        for (int r = 0; r < rows; ++r) accumulate(sums[r][v], factors[r], weights);
      }
    }
  }

  const Clamp clamp(job.activation);
  for_sums([&](int r, int v, int64_t at) PLAIT_LAMBDA {
    if (job.residual.data != nullptr)
      sums[r][v] = hn::Add(sums[r][v], access.load(job.residual.at(r, at).data));
    access.store(clamp(sums[r][v]), job.out.at(r, at).data);
  });
}

/// The columns from `column` on, in groups of `vectors`, then of half as many.
template <Storage storage, int rows, int vectors>
void multiply_groups(const PanelProduct& job, RightSteps steps, int64_t column) {
  for (; column + vectors * lanes <= job.extent.columns; column += vectors * lanes)
    multiply_group<storage, rows, vectors>(job, steps, column, Whole());
  if (column == job.extent.columns) return;
  if constexpr (vectors > 1) {
    multiply_groups<storage, rows, vectors / 2>(job, steps, column);
  } else if constexpr (lanes > 1 && storage == Storage::floats) {
    multiply_group<storage, rows, 1>(job, steps, column, Partial{job.extent.columns - column});
  }
}

template <Storage storage>
void multiply_rows(const PanelProduct& product, RightSteps steps) {
  static_assert(thin_rows == 2 && narrow_thin_rows == 4);
  if constexpr (storage != Storage::floats) {
    if (product.extent.rows == 3) return multiply_groups<storage, 3, sum_count / 4>(product, steps, 0);
    if (product.extent.rows == 4) return multiply_groups<storage, 4, sum_count / 4>(product, steps, 0);
  }
  if (product.extent.rows == 1) return multiply_groups<storage, 1, sum_count>(product, steps, 0);
  multiply_groups<storage, 2, sum_count / 2>(product, steps, 0);
}

}  // namespace

void multiply_thin(const PanelProduct& product, RightSteps steps) {
  if (steps.storage == Storage::float16) return multiply_rows<Storage::float16>(product, steps);
  if (steps.storage == Storage::bfloat16) return multiply_rows<Storage::bfloat16>(product, steps);
  multiply_rows<Storage::floats>(product, steps);
}

void dot_rows(Extent extent, ConstRows in, const float* vector, float* out) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    if (row % 4096 == 4095) checkpoint(4096 * extent.columns);
    const float* values = in.at(row).data;
    Vec sum = zero();
    for_vectors(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      sum = hn::MulAdd(access.load(values + i), access.load(vector + i), sum);
    });
    out[row] = hn::GetLane(hn::SumOfLanes(tag, sum));
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
