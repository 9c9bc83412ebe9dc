#include "backends/cpu/axes/folds.hpp"

#include <bit>
#include <cmath>

#include "backends/cpu/elements/plain_loop.hpp"
#include "base/checkpoint.hpp"

namespace plait::cpu {
namespace {

using kernels::Extent;

/// Sets every bit if `x` is NaN, which is another NaN. That takes less time than choosing between the two.
template <class T>
T with_nan_of(T x, T result) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    return std::bit_cast<T>(std::bit_cast<Bits>(result) | (std::isnan(x) ? Bits{-1} : 0));
  }
  return result;
}

template <class T, Fold fold>
struct Folding {
  static T term(T x) {
    if constexpr (fold == Fold::sum_of_squares) return x * x;
    if constexpr (fold == Fold::sum_of_magnitudes) return std::fabs(x);
    return x;
  }
  static T join(T a, T b) {
    if constexpr (fold == Fold::max) return with_nan_of(b, b > a ? b : a);
    if constexpr (fold == Fold::min) return with_nan_of(b, b < a ? b : a);
    return static_cast<T>(fold == Fold::product ? wrapping(a) * wrapping(b) : wrapping(a) + wrapping(b));
  }
  static T take(T result, T x) { return join(result, term(x)); }

  static void rows(Extent extent, const void* data, int64_t stride, void* out) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      static_cast<T*>(out)[row] = fold_in_runs(
          extent.columns, static_cast<const T*>(data) + row * stride, [](T x) { return term(x); },
          [](T a, T b) { return join(a, b); });
    }
  }

  /// Band by band, which keeps the rounding error of a long sum small.
  static void columns(Extent extent, const void* data, int64_t stride, void* results) {
    constexpr int64_t band_rows = 128, band_columns = 1024;
    T band[band_columns];
    for (int64_t first = 0; first < extent.columns; first += band_columns) {
      const int64_t count = std::min(band_columns, extent.columns - first);
      T* const out = static_cast<T*>(results) + first;
      for (int64_t top = 0; top < extent.rows; top += band_rows) {
        checkpoint(band_rows * count);
        const T* in = static_cast<const T*>(data) + top * stride + first;
        T* const partial = top == 0 ? out : band;
        map_in_runs(
            count, partial, [](T x) { return term(x); }, in);
        for (int64_t row = 1; row < std::min(band_rows, extent.rows - top); ++row)
          map_in_runs(
              count, partial, [](T result, T x) { return take(result, x); }, partial, in + row * stride);
        if (top > 0)
          map_in_runs(
              count, out, [](T a, T b) { return join(a, b); }, out, band);
      }
    }
  }

  static FoldLoops loops() { return {rows, columns}; }
};

template <class T>
FoldLoops plain_folds(Fold fold) {
  if (fold == Fold::max) return Folding<T, Fold::max>::loops();
  if (fold == Fold::min) return Folding<T, Fold::min>::loops();
  if constexpr (sizeof(T) > 1) {
    if (fold == Fold::sum) return Folding<T, Fold::sum>::loops();
    if (fold == Fold::product) return Folding<T, Fold::product>::loops();
  }
  if constexpr (std::is_floating_point_v<T>) {
    return fold == Fold::sum_of_squares ? Folding<T, Fold::sum_of_squares>::loops()
                                        : Folding<T, Fold::sum_of_magnitudes>::loops();
  }
  return {};
}

}  // namespace

FoldLoops fold_loops(const kernels::SimdTarget& simd, Fold fold, DataType type, float divisor) {
  const auto on_floats = [](auto kernel, float parameter) -> FoldLoops::Loop {
    return [=](Extent extent, const void* in, int64_t stride, void* out) {
      kernel(extent, {static_cast<const float*>(in), stride}, parameter, static_cast<float*>(out));
    };
  };
  if (type == DataType::float32 && fold == Fold::sum)
    return {on_floats(simd.sum_rows, divisor), on_floats(simd.sum_columns, divisor)};
  FoldLoops loops =
      among<float, double, int32_t, int64_t, uint8_t>(type, [&]<class T>(T) { return plain_folds<T>(fold); });
  if (type == DataType::float32 && (fold == Fold::max || fold == Fold::min))
    loops.rows = on_floats(simd.extreme_rows, fold == Fold::max ? 1 : -1);
  return loops;
}

}  // namespace plait::cpu
