// Convolution of channels-last rows that is depthwise, or in groups no wider than a vector. Inputs are read
// through pointers, and those of the padding point at zeros, so borders need no code of their own.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int tile = DepthwiseRow::tile;

/// The taps of one tile: `runs` of `taps` neighbours each, starting at tap `first_tap`.
struct Runs {
  int64_t first_tap, count;
};

/// The shuffle that gives each lane that member of its group, whose size is a power of two.
HWY_INLINE auto member_of_each_group(int64_t member, int64_t group) {
  const hn::RebindToSigned<Tag> integers;
  const auto first = hn::And(hn::Iota(integers, 0), hn::Set(integers, static_cast<int32_t>(-group)));
  return hn::IndicesFromVec(tag, hn::Add(first, hn::Set(integers, static_cast<int32_t>(member))));
}

/// Each input of a run is loaded once, and feeds up to `taps` of the tile's sums.
template <int taps, int stride, class Read>
HWY_INLINE void add_runs(Vec (&sums)[tile], const float* weights, const float* const* pointers, int64_t runs,
                         const Read& read) {
  constexpr int span = (tile - 1) * stride + taps;
  for (; runs > 0; --runs, weights += taps * lanes, pointers += span) {
    Vec weight[taps];
    PLAIT_UNROLL
    for (int tap = 0; tap < taps; ++tap) weight[tap] = load(weights + tap * lanes);
    PLAIT_UNROLL
    for (int column = 0; column < span; ++column) {
      const Vec x = read(pointers[column]);
      PLAIT_UNROLL
      for (int tap = 0; tap < taps; ++tap) {
        const int start = column - tap;
        if (start < 0 || start % stride != 0 || start / stride >= tile) continue;
        sums[start / stride] = hn::MulAdd(x, weight[tap], sums[start / stride]);
      }
    }
  }
}

template <int taps, int stride, bool grouped>
HWY_INLINE void convolve_tile(const DepthwiseRow& job, Runs runs, Rows out, int64_t pixels) {
  const int64_t all_taps = job.window.height.kernel * job.window.width.kernel;
  const int64_t group = grouped ? job.group : 1;
  const Clamp clamp(job.activation);
  for_vectors(job.window.channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
    Vec sums[tile];
    PLAIT_UNROLL
    for (Vec& sum : sums) sum = load(job.bias + channel);
    const float* weights = job.weights + channel * group * all_taps + runs.first_tap * lanes;
    const auto add = [&](const auto& read) PLAIT_LAMBDA {
      add_runs<taps, stride>(sums, weights, job.pointers, runs.count, read);
      weights += all_taps * lanes;
    };
    if constexpr (!grouped) {
      add([&](const float* pixel) PLAIT_LAMBDA { return access.load(pixel + channel); });
    } else if (group == lanes) {
      for (int64_t member = channel; member < channel + lanes; ++member)
        add([&](const float* pixel) PLAIT_LAMBDA { return splat(pixel[member]); });
    } else {
      for (int64_t member = 0; member < group; ++member) {
        const auto from = member_of_each_group(member, group);
        add([&](const float* pixel)
                PLAIT_LAMBDA { return hn::TableLookupLanes(access.load(pixel + channel), from); });
      }
    }
    PLAIT_UNROLL
    for (int pixel = 0; pixel < tile; ++pixel) {
      if (pixel < pixels) access.store(clamp(sums[pixel]), out.data + pixel * out.stride + channel);
    }
  });
}

/// With `taps` of 1 it serves any window: every tap is then a run of its own.
template <int taps, int stride, bool grouped = false>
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
    convolve_tile<taps, stride, grouped>(job, {rows.first * width.kernel, rows.count() * runs_per_row},
                                         window.out.at(x), std::min<int64_t>(tile, width.output - x));
  }
}

}  // namespace

void depthwise(const DepthwiseRow& job) {
  const Slide& width = job.window.width;
  void (*convolve)(const DepthwiseRow&) = convolve_row<1, 1>;
  const bool is_common = width.dilation == 1 && width.stride <= 2;
  const bool strided = width.stride == 2;
  if (job.group > 1) {
    convolve = convolve_row<1, 1, true>;
    if (is_common && width.kernel == 3)
      convolve = strided ? convolve_row<3, 2, true> : convolve_row<3, 1, true>;
  } else if (is_common) {
    if (width.kernel == 3) convolve = strided ? convolve_row<3, 2> : convolve_row<3, 1>;
    if (width.kernel == 5) convolve = strided ? convolve_row<5, 2> : convolve_row<5, 1>;
    if (width.kernel == 7) convolve = strided ? convolve_row<7, 2> : convolve_row<7, 1>;
  }
  convolve(job);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
