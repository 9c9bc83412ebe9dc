// The three transforms of Winograd's F(4x4, 3x3), on vectors of channels, and the test of whether a tile
// suits them.
//
// The interpolation points are 0, +-a, +-b and infinity. With a = 5/8 and b = 3/2 the rounding error is about
// a third of that with the usual 1 and 2, and every factor but those of the inverse is exact in float32.
// Lagrange's divisors are all left to the inverse, which makes the weights' transform cheap enough to repeat
// in every run.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr double a = 5.0 / 8;
constexpr double b = 3.0 / 2;

HWY_INLINE Vec constant(double value) { return splat(static_cast<float>(value)); }

template <class Emit>
HWY_INLINE void transform_inputs(const Vec (&d)[6], const Emit& emit) {
  const Vec product = constant(a * a * b * b);
  const Vec sum = constant(a * a + b * b);
  emit(0, hn::MulAdd(product, d[0], hn::NegMulAdd(sum, d[2], d[4])));
  const Vec even_a = hn::NegMulAdd(constant(b * b), d[2], d[4]);
  const Vec odd_a = hn::NegMulAdd(constant(b * b), d[1], d[3]);
  emit(1, hn::MulAdd(constant(a), odd_a, even_a));
  emit(2, hn::NegMulAdd(constant(a), odd_a, even_a));
  const Vec even_b = hn::NegMulAdd(constant(a * a), d[2], d[4]);
  const Vec odd_b = hn::NegMulAdd(constant(a * a), d[1], d[3]);
  emit(3, hn::MulAdd(constant(b), odd_b, even_b));
  emit(4, hn::NegMulAdd(constant(b), odd_b, even_b));
  emit(5, hn::MulAdd(product, d[1], hn::NegMulAdd(sum, d[3], d[5])));
}

/// The polynomial g0 + g1 x + g2 x^2 at each point.
HWY_INLINE void transform_weights(Vec g0, Vec g1, Vec g2, Vec (&u)[6]) {
  const Vec even_a = hn::MulAdd(constant(a * a), g2, g0);
  const Vec even_b = hn::MulAdd(constant(b * b), g2, g0);
  u[0] = g0;
  u[1] = hn::MulAdd(constant(a), g1, even_a);
  u[2] = hn::NegMulAdd(constant(a), g1, even_a);
  u[3] = hn::MulAdd(constant(b), g1, even_b);
  u[4] = hn::NegMulAdd(constant(b), g1, even_b);
  u[5] = g2;
}

template <class Emit>
HWY_INLINE void transform_outputs(const Vec (&m)[6], const Emit& emit) {
  constexpr double at_a = 1 / (2 * a * a * (a * a - b * b));
  constexpr double at_b = 1 / (2 * b * b * (b * b - a * a));
  const Vec even_a = hn::Mul(hn::Add(m[1], m[2]), constant(at_a));
  const Vec odd_a = hn::Mul(hn::Sub(m[1], m[2]), constant(at_a * a));
  const Vec even_b = hn::Add(m[3], m[4]);
  const Vec odd_b = hn::Sub(m[3], m[4]);
  emit(0, hn::MulAdd(m[0], constant(1 / (a * a * b * b)), hn::MulAdd(even_b, constant(at_b), even_a)));
  emit(1, hn::MulAdd(odd_b, constant(at_b * b), odd_a));
  emit(2, hn::MulAdd(even_b, constant(at_b * b * b), hn::Mul(even_a, constant(a * a))));
  emit(3, hn::MulAdd(odd_b, constant(at_b * b * b * b), hn::MulAdd(odd_a, constant(a * a), m[5])));
}

/// The channels of each of a tile's inputs, by column and then row.
using TilePixels = const float* [6][6];

// Each output of a tile gets rounding error from all 36 inputs. That is in proportion to its own window only
// if the window holds a fair share of the tile's energy, the sum of its squares. The usual share is a
// quarter; the least that passes has 1/16 of that amplitude.
constexpr float least_share = 1.0F / 1024;
/// Below this, squares may have underflowed.
constexpr float least_energy = 0x1p-80F;

HWY_INLINE float sum_of(Vec value) { return hn::GetLane(hn::SumOfLanes(tag, value)); }

/// The energies of all of a tile's pixels, and of the weakest of the four at its centre.
HWY_INLINE std::pair<float, float> measure(const TilePixels& pixels, int64_t channels) {
  // The last four are the centre's; the others only keep the additions from waiting for each other.
  Vec sums[10];
  PLAIT_UNROLL
  for (Vec& sum : sums) sum = zero();
  PLAIT_UNROLL
  for (int row = 0; row < 6; ++row) {
    for_vectors(channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
      PLAIT_UNROLL
      for (int column = 0; column < 6; ++column) {
        const Vec value = access.load(pixels[column][row] + channel);
        const bool is_central = row / 2 == 1 && column / 2 == 1;
        accumulate(sums[is_central ? 6 + row % 2 * 2 + column % 2 : column], value, value);
      }
    });
  }
  Vec total = sums[0];
  PLAIT_UNROLL
  for (int i = 1; i < 10; ++i) total = hn::Add(total, sums[i]);
  return {sum_of(total), std::min({sum_of(sums[6]), sum_of(sums[7]), sum_of(sums[8]), sum_of(sums[9])})};
}

bool is_all_zero(const TilePixels& pixels, int64_t channels) {
  Vec largest = zero();
  for (int i = 0; i < 36; ++i) {
    for_vectors(channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
      largest = hn::Max(largest, hn::Abs(access.load(pixels[i / 6][i % 6] + channel)));
    });
  }
  return sum_of(largest) == 0;
}

bool has_weak_window(const TilePixels& pixels, int64_t channels, const TileCursor& at, float least) {
  float energies[6][6];
  for (int i = 0; i < 36; ++i) {
    dot_rows({1, channels}, {pixels[i / 6][i % 6]}, pixels[i / 6][i % 6], &energies[i / 6][i % 6]);
  }
  for (int64_t x = 0; x < at.columns(); ++x) {
    for (int64_t y = 0; y < at.rows(); ++y) {
      float window = 0;
      for (int tap = 0; tap < 9; ++tap) window += energies[x + tap / 3][y + tap % 3];
      if (window < least) return true;
    }
  }
  return false;
}

}  // namespace

void winograd_screen(const WinogradInput& job, uint8_t* is_uneven) {
  TileCursor at(job.tiles);
  for (int64_t tile = 0; tile < job.tiles.count; ++tile, at.advance()) {
    TilePixels pixels;
    at.find_inputs(job.tiles, job.images, job.zeros, pixels);
    const auto [total, weakest_centre] = measure(pixels, job.channels);
    const float least = total * least_share;
    // Every window holds one of the central pixels, which settles nearly every tile.
    const bool is_even = total < least_energy ? is_all_zero(pixels, job.channels)
                                              : total < std::numeric_limits<float>::infinity() &&
                                                    (weakest_centre >= least ||
                                                     !has_weak_window(pixels, job.channels, at, least));
    is_uneven[tile] = is_even ? 0 : 1;
  }
}

void winograd_input(const WinogradInput& job) {
  const int64_t point_stride = job.out.point_stride;
  TileCursor at(job.tiles);
  for (int64_t tile = 0; tile < job.tiles.count; ++tile, at.advance()) {
    TilePixels pixels;
    at.find_inputs(job.tiles, job.images, job.zeros, pixels);
    float* const out = job.out.data + tile * job.out.row_stride;
    for_vectors(job.channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
      Vec half[6][6];
      for (int column = 0; column < 6; ++column) {
        Vec d[6];
        PLAIT_UNROLL
        for (int row = 0; row < 6; ++row) d[row] = access.load(pixels[column][row] + channel);
        transform_inputs(d, [&](int row, Vec value) PLAIT_LAMBDA { half[row][column] = value; });
      }
      float* to = out + channel;
      for (int row = 0; row < 6; ++row, to += 6 * point_stride) {
        transform_inputs(
            half[row], [&](int column, Vec value) PLAIT_LAMBDA { store(value, to + column * point_stride); });
      }
    });
  }
}

void winograd_weights(const WinogradWeights& job) {
  const int64_t size = job.extent.rows * job.taps.stride, width = job.extent.columns;
  const int64_t stride = job.out.stride, end = job.extent.rows * width, gap = job.taps.stride - width;
  const float* taps = job.taps.data;
  for (int64_t i = 0, row_end = width; i < end; i += lanes) {
    if (i == row_end) {
      taps += gap;
      row_end += width;
    }
    Vec half[3][6];
    PLAIT_UNROLL
    for (int x = 0; x < 3; ++x) {
      const float* column = taps + x * size + i;
      transform_weights(load(column), load(column + 3 * size), load(column + 6 * size), half[x]);
    }
    float* to = job.out.data + i;
    PLAIT_UNROLL
    for (int row = 0; row < 6; ++row) {
      Vec u[6];
      transform_weights(half[0][row], half[1][row], half[2][row], u);
      PLAIT_UNROLL
      for (int column = 0; column < 6; ++column, to += stride) {
        conceal(to);
        store(u[column], to);
      }
    }
  }
}

void winograd_output(const WinogradOutput& job) {
  const Clamp clamp(job.activation);
  const int64_t point_stride = job.in.point_stride;
  TileCursor at(job.tiles);
  for (int64_t tile = 0; tile < job.tiles.count; ++tile, at.advance()) {
    const int64_t rows = at.rows(), columns = at.columns();
    const int64_t corner = at.corner();
    const float* const in = job.in.data + tile * job.in.row_stride;
    for_vectors(job.channels, [&](int64_t channel, auto access) PLAIT_LAMBDA {
      Vec half[4][6];
      for (int column = 0; column < 6; ++column) {
        Vec m[6];
        PLAIT_UNROLL
        for (int row = 0; row < 6; ++row) m[row] = load(in + (row * 6 + column) * point_stride + channel);
        transform_outputs(m, [&](int row, Vec value) PLAIT_LAMBDA { half[row][column] = value; });
      }
      const Vec bias = load(job.bias + channel);
      for (int64_t row = 0; row < rows; ++row) {
        const Rows out = job.images.at(corner + row * at.width, channel);
        const ConstRows residual = job.residual.at(corner + row * at.width, channel);
        transform_outputs(half[row], [&](int column, Vec value) PLAIT_LAMBDA {
          if (column >= columns) return;
          value = hn::Add(value, bias);
          if (residual.data != nullptr)
            value = hn::Add(value, access.load(residual.data + column * residual.stride));
          access.store(clamp(value), out.data + column * out.stride);
        });
      }
    });
    if (!job.activation.needs_pass()) continue;
    for (int64_t row = 0; row < rows; ++row) {
      const Rows out = job.images.at(corner + row * at.width);
      activate(job.activation, {columns, job.channels}, out, out);
    }
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
