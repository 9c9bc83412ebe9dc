// Depthwise convolution of channels-last rows. Inputs are read through pointers, and those of the padding
// point at zeros, so borders need no code of their own.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int tile = DepthwiseRow::tile;

/// The taps of one tile: `runs` of `taps` neighbours each, starting at tap `first_tap`.
struct Runs {
  int64_t first_tap, count;
};

/// Each input of a run is loaded once, and feeds up to `taps` of the tile's sums.
template <int taps, int stride>
HWY_INLINE void convolve_tile(const DepthwiseRow& job, Runs runs, Rows out, int64_t pixels) {
  constexpr int span = (tile - 1) * stride + taps;
  const int64_t all_taps = job.window.height.kernel * job.window.width.kernel;
  const Clamp clamp(job.activation);
  for_vectors(job.window.channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
    Vec sums[tile];
    PLAIT_UNROLL
    for (Vec& sum : sums) sum = load(job.bias + channel);
    const float* weights = job.weights + channel * all_taps + runs.first_tap * lanes;
    const float* const* pointers = job.pointers;
    for (int64_t run = 0; run < runs.count; ++run, weights += taps * lanes, pointers += span) {
      Vec weight[taps];
      PLAIT_UNROLL
      for (int tap = 0; tap < taps; ++tap) weight[tap] = load(weights + tap * lanes);
      PLAIT_UNROLL
      for (int column = 0; column < span; ++column) {
        const Vec x = access.load(pointers[column] + channel);
        PLAIT_UNROLL
        for (int tap = 0; tap < taps; ++tap) {
          const int start = column - tap;
          if (start < 0 || start % stride != 0 || start / stride >= tile) continue;
          sums[start / stride] = hn::MulAdd(x, weight[tap], sums[start / stride]);
        }
      }
    }
    PLAIT_UNROLL
    for (int pixel = 0; pixel < tile; ++pixel) {
      if (pixel < pixels) access.store(clamp(sums[pixel]), out.data + pixel * out.stride + channel);
    }
  });
}

/// With `taps` of 1 it serves any window: every tap is then a run of its own.
template <int taps, int stride>
void convolve_row(const DepthwiseRow& job) {
  constexpr int span = (tile - 1) * stride + taps;
  const WindowRow& window = job.window;
  const Slide width = window.width;
  const int64_t runs_per_row = taps == 1 ? width.kernel : 1;
  const int64_t column_step = taps == 1 ? width.stride : 1;
  const TapRange rows = window.height.taps_inside(window.y);
  for (int64_t x = 0; x < width.output; x += tile) {
    const float** pointer = job.pointers;
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const float* line = window.image.at(window.height.source(window.y, row) * width.input).data;
      for (int64_t run = 0; run < runs_per_row; ++run) {
        int64_t column = width.source(x, run);
        PLAIT_UNROLL
        for (int i = 0; i < span; ++i, column += column_step) {
          *pointer++ = width.contains(column) ? line + column * window.image.stride : job.zeros;
        }
      }
    }
    convolve_tile<taps, stride>(job, {rows.first * width.kernel, rows.count() * runs_per_row},
                                window.out.at(x), std::min<int64_t>(tile, width.output - x));
  }
}

}  // namespace

void depthwise(const DepthwiseRow& job) {
  const Slide& width = job.window.width;
  void (*convolve)(const DepthwiseRow&) = convolve_row<1, 1>;
  if (width.dilation == 1 && width.stride <= 2) {
    const bool strided = width.stride == 2;
    if (width.kernel == 3) convolve = strided ? convolve_row<3, 2> : convolve_row<3, 1>;
    if (width.kernel == 5) convolve = strided ? convolve_row<5, 2> : convolve_row<5, 1>;
    if (width.kernel == 7) convolve = strided ? convolve_row<7, 2> : convolve_row<7, 1>;
  }
  convolve(job);
  if (job.activation.needs_pass()) {
    activate(job.activation, {width.output, job.window.channels}, job.window.out, job.window.out);
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
