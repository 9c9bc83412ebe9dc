// The micro-kernel for rows of signed bytes and block-quantised weights. It takes at most 4 bits of a weight
// at a time, so the products of a whole group of 32 depths fit 16 bits, and a weight of 8 bits is two such
// planes.
#include <span>

#include "kernels/isa/dot.hpp"
#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int vectors = block_panel_vectors;
/// The weights are one stream, which a product of few rows reads as fast as the memory allows.
constexpr int64_t fetch_distance = 4096;

/// Keeps the instructions that make a value where they stand. Otherwise g++ reorders a tile's additions until
/// it has to spill their terms.
template <class Vector>
HWY_INLINE Vector in_order(Vector value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

/// Adds four depths to one row's products. Without a dot product, a lane is two 16-bit sums.
template <bool by_dot>
HWY_INLINE void add_four(Words (&sums)[vectors], Words x, const Words (&weights)[vectors], bool is_first) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (!by_dot) {
    // Zen 3 spreads these over its pipes best in pairs.
    const Shorts terms[] = {in_order(multiply_neighbours(weights[0], x)),
                            in_order(multiply_neighbours(weights[1], x))};
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v)
      sums[v] = hn::BitCast(
          word_tag, is_first ? terms[v] : in_order(hn::Add(hn::BitCast(short_tag, sums[v]), terms[v])));
    return;
  }
#endif
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v) {
    if (is_first) sums[v] = splat_word(0);
    add_signed_dot(sums[v], x, weights[v]);
  }
}

/// As `bits`: the weights are a plane that has been unpacked, a byte for each.
constexpr int unpacked = 0;

template <int bits>
constexpr int64_t words_of_sixteen = (bits == unpacked ? 4 : bits / 2) * block_panel_width;

/// One plane of four depths, of the 16 at `words`.
template <int bits>
HWY_INLINE Words unpack_four(const uint32_t* words, int quad, int plane) {
  constexpr int fields = bits == 2 || bits == 4 ? 8 / bits : 1;
  const Words word = load_words(words + quad / fields * block_panel_width, Whole());
  if (bits == unpacked) return word;
  const int shift = bits == 8 ? 4 * plane : quad % fields * bits;
  return hn::And(shift == 0   ? word
                 : shift == 2 ? hn::ShiftRight<2>(word)
                 : shift == 4 ? hn::ShiftRight<4>(word)
                              : hn::ShiftRight<6>(word),
                 splat_word(bits == 2 ? 0x03030303 : 0x0F0F0F0F));
}

template <bool by_dot, int bits, int half, int rows>
HWY_INLINE void add_sixteen(Words (&sums)[rows][vectors], const RoundedGroup* left, const uint32_t* words,
                            int plane) {
  PLAIT_UNROLL
  for (int quad = 0; quad < 4; ++quad) {
    Words weights[vectors];
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v)
      weights[v] = unpack_four<bits>(words + half * words_of_sixteen<bits> + v * lanes, quad, plane);
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r)
      add_four<by_dot>(sums[r], splat_four(left[r].bytes + 16 * half + 4 * quad), weights,
                       half == 0 && quad == 0);
  }
}

/// What turns the sums of one plane of one group into real numbers.
struct PlaneFactors {
  /// Sets what all blocks have in common.
  HWY_INLINE void start(const BlockLayout& layout, int plane) {
    std::fill_n(zeros, block_panel_width, plane == 0 ? layout.default_zero() : 0);
  }

  HWY_INLINE void set(const PanelBlock& block, int plane) {
    const Vec first = block.scales(0), second = block.scales(1);
    store(plane == 0 ? first : hn::Mul(first, splat(16)), scales);
    store(plane == 0 ? second : hn::Mul(second, splat(16)), scales + lanes);
    if (plane > 0 || !block.layout.has_zeros) return;
    store(block.zeros(0), zeros);
    store(block.zeros(1), zeros + lanes);
  }

  alignas(64) float scales[block_panel_width];
  float zeros[block_panel_width];
};

/// The totals stay in memory, since the sums need the registers.
template <bool by_dot, int bits, int rows>
HWY_INLINE void add_plane(float* totals, const RoundedGroup* left, const uint32_t* words, int plane,
                          bool has_second_half, const PlaneFactors* factors) {
  Words sums[rows][vectors];
  add_sixteen<by_dot, bits, 0>(sums, left, words, plane);
  if (has_second_half) [[likely]]
    add_sixteen<by_dot, bits, 1>(sums, left, words, plane);
  conceal(totals);
  conceal(factors);
  // Stage by stage, since a long chain for each sum would clog the processor's queues.
  constexpr int count = rows * vectors;
  Vec reals[count];
  PLAIT_UNROLL
  for (int i = 0; i < count; ++i) {
    Words& sum = sums[i / vectors][i % vectors];
    if (!by_dot && lanes > 1) sum = in_order(multiply_shorts(sum, splat_word(0x10001)));
  }
  PLAIT_UNROLL
  for (int i = 0; i < count; ++i) reals[i] = in_order(to_float(sums[i / vectors][i % vectors]));
  PLAIT_UNROLL
  for (int i = 0; i < count; ++i) reals[i] = in_order(hn::Mul(reals[i], splat(left[i / vectors].scale)));
  PLAIT_UNROLL
  for (int i = 0; i < count; ++i)
    reals[i] = in_order(
        hn::NegMulAdd(load(factors->zeros + i % vectors * lanes), splat(left[i / vectors].sum), reals[i]));
  PLAIT_UNROLL
  for (int i = 0; i < count; ++i)
    store(hn::MulAdd(reals[i], load(factors->scales + i % vectors * lanes), load(totals + i * lanes)),
          totals + i * lanes);
}

/// The rows of one call whose totals stay in L1, beside a stretch of unpacked weights.
constexpr int64_t most_rows = 128;
using Totals = float[most_rows * block_panel_width];

void finish_rows(const BlockProduct& job, int64_t first, int64_t count, const float* totals) {
  const Clamp clamp(job.activation);
  for (int64_t row = first; row < first + count; ++row, totals += block_panel_width) {
    const float* residual = job.residual.at(row).data;
    float* out = job.out.at(row).data;
    for_vectors(job.extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      Vec value = load(totals + i);
      if (job.bias != nullptr) value = hn::Add(value, access.load(job.bias + i));
      if (residual != nullptr) value = hn::Add(value, access.load(residual + i));
      access.store(clamp(value), out + i);
    });
  }
}

/// Calls `body(block, words, group)` for each group of a panel.
template <int bits, class Body>
HWY_INLINE void for_groups(const BlockProduct& job, const Body& body) {
  const BlockLayout layout = job.layout;
  const int64_t groups_in_block = layout.block / layout.group(), groups = layout.blocks * groups_in_block;
  const int64_t block_bytes = layout.column_bytes() * block_panel_width;
  PanelBlock block{layout, job.panel};
  for (int64_t group = 0; group < groups; block.start += block_bytes) {
    const uint32_t* words = block.words();
    for (const int64_t end = group + groups_in_block; group < end;
         ++group, words += 2 * words_of_sixteen<bits>) {
      PLAIT_UNROLL
      for (int64_t ahead = 0; ahead < 8 * words_of_sixteen<bits> + 32; ahead += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(words) + fetch_distance + ahead, 0, 2);
      body(block, words, group);
    }
  }
}

template <int bits>
constexpr int planes = bits == 8 ? 2 : 1;

/// A few rows unpack the weights in registers.
template <bool by_dot, int bits, int rows>
HWY_NOINLINE void multiply_few(const BlockProduct& job, int64_t row) {
  alignas(64) float totals[rows * block_panel_width] = {};
  const RoundedGroup* left =
      job.left + row / block_tile_rows * block_tile_rows * job.layout.groups() + row % block_tile_rows;
  const bool has_second_half = job.layout.block > 16;
  PlaneFactors factors[planes<bits>];
  for (int plane = 0; plane < planes<bits>; ++plane) factors[plane].start(job.layout, plane);
  for_groups<bits>(job, [&](const PanelBlock& block, const uint32_t* words, int64_t group) PLAIT_LAMBDA {
    PLAIT_UNROLL
    for (int plane = 0; plane < planes<bits>; ++plane) {
      factors[plane].set(block, plane);
      add_plane<by_dot, bits, rows>(totals, left + group * block_tile_rows, words, plane, has_second_half,
                                    factors + plane);
    }
  });
  finish_rows(job, row, rows, totals);
}

struct UnpackedPlane {
  PlaneFactors factors;
  uint32_t words[2 * words_of_sixteen<unpacked>];
  int64_t left;  ///< the offset of its group within a tile of the left factor
};

template <bool by_dot, bool has_second_half>
HWY_NOINLINE void multiply_unpacked(std::span<const UnpackedPlane> stretch, const RoundedGroup* left,
                                    int64_t groups, int64_t rows, float* totals) {
  for (int64_t row = 0; row < rows; row += block_tile_rows, left += block_tile_rows * groups,
               totals += block_tile_rows * block_panel_width) {
    for (const UnpackedPlane& plane : stretch)
      add_plane<by_dot, unpacked, block_tile_rows>(totals, left + plane.left, plane.words, 0, has_second_half,
                                                   &plane.factors);
  }
}

/// Many rows share weights that are unpacked once, 12 KiB or so at a time. They are whole tiles.
template <bool by_dot, int bits>
void multiply_many(const BlockProduct& job, int64_t row, int64_t rows) {
  constexpr size_t most_planes = std::min<size_t>(160 / lanes, 20);
  UnpackedPlane stretch[most_planes];
  alignas(64) Totals totals;
  std::fill_n(totals, rows * block_panel_width, 0.0F);
  // A panel writes one or two lines of each row, which the processor cannot foresee.
  for (int64_t r = row; r < row + rows; ++r) {
    for (int64_t column = 0; column < job.extent.columns; column += 16) {
      __builtin_prefetch(job.out.at(r, column).data, 1, 2);
      if (job.residual.data != nullptr) __builtin_prefetch(job.residual.at(r, column).data, 0, 2);
    }
  }
  const int64_t groups = job.layout.groups(), halves = job.layout.group() / 16;
  size_t count = 0;
  for_groups<bits>(job, [&](const PanelBlock& block, const uint32_t* words, int64_t group) PLAIT_LAMBDA {
    PLAIT_UNROLL
    for (int plane = 0; plane < planes<bits>; ++plane) {
      UnpackedPlane& out = stretch[count++];
      out.factors.start(job.layout, plane);
      out.factors.set(block, plane);
      out.left = group * block_tile_rows;
      for (int64_t half = 0; half < halves; ++half) {
        PLAIT_UNROLL
        for (int i = 0; i < 4 * vectors; ++i) {
          store_words(unpack_four<bits>(words + half * words_of_sixteen<bits> + i % vectors * lanes,
                                        i / vectors, plane),
                      out.words + half * words_of_sixteen<unpacked> + i * lanes, Whole());
        }
      }
    }
    if (count < most_planes && group + 1 < groups) return;
    (halves == 2
         ? multiply_unpacked<by_dot, true>
         : multiply_unpacked<by_dot, false>)({stretch, count}, job.left + row * groups, groups, rows, totals);
    count = 0;
  });
  finish_rows(job, row, rows, totals);
}

template <bool by_dot, int bits>
void multiply_block_rows(const BlockProduct& job) {
  const int64_t rows = job.extent.rows, in_tiles = rows / block_tile_rows * block_tile_rows;
  int64_t row = 0;
  for (; in_tiles - row > 2 * block_tile_rows; row += std::min(most_rows, in_tiles - row))
    multiply_many<by_dot, bits>(job, row, std::min(most_rows, in_tiles - row));
  for (; row < in_tiles; row += block_tile_rows) multiply_few<by_dot, bits, block_tile_rows>(job, row);
  for (; row + 2 <= rows; row += 2) multiply_few<by_dot, bits, 2>(job, row);
  if (row < rows) multiply_few<by_dot, bits, 1>(job, row);
}

}  // namespace

template <bool by_dot>
void multiply_blocks(const BlockProduct& product) {
  if (product.layout.bits == 4) return multiply_block_rows<by_dot, 4>(product);
  (product.layout.bits == 2 ? multiply_block_rows<by_dot, 2> : multiply_block_rows<by_dot, 8>)(product);
}

template void multiply_blocks<false>(const BlockProduct&);
#if HWY_TARGET != HWY_SCALAR
template void multiply_blocks<true>(const BlockProduct&);
#endif

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
