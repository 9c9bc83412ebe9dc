// The micro-kernel for rows of signed bytes and block-quantised weights. It takes at most 4 bits of a weight
// at a time, so the products of a whole group of 32 depths fit 16 bits, and a weight of 8 bits is two such
// planes.
#include "kernels/isa/dot.hpp"
#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int vectors = block_panel_vectors;
/// The weights are one stream, which a product of few rows reads as fast as the memory allows.
constexpr int64_t fetch_distance = 4096;

/// One row's products with a vector of columns, over a group.
template <bool by_dot>
class GroupSum {
 public:
  HWY_INLINE GroupSum() : sum_(splat_word(0)) {}

  HWY_INLINE void add(Words x, Words weights) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (!by_dot) {
      auto halves = hn::Add(hn::BitCast(short_tag, sum_), multiply_neighbours(weights, x));
#if HWY_ARCH_X86
      asm volatile(
          ""
          : "+v"(halves.raw));  // or g++ reorders a tile's additions until it has to spill their terms
#endif
      sum_ = hn::BitCast(word_tag, halves);
      return;
    }
#endif
    add_signed_dot(sum_, x, weights);
  }

  HWY_INLINE Vec total() const {
    return to_float(by_dot || lanes == 1 ? sum_ : multiply_shorts(sum_, splat_word(0x10001)));
  }

 private:
  Words sum_;
};

/// Adds one plane of 16 depths.
template <int bits, int rows, class Sum>
HWY_INLINE void add_sixteen(Sum (&sums)[rows][vectors], const int8_t* const (&left)[rows], int64_t k,
                            const uint32_t* words, int plane) {
  constexpr int fields = bits == 8 ? 1 : 8 / bits;
  const Words mask = splat_word(bits == 2 ? 0x03030303 : 0x0F0F0F0F);
  PLAIT_UNROLL
  for (int quad = 0; quad < 4; ++quad) {
    Words weights[vectors];
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Words word = load_words(words + quad / fields * block_panel_width + v * lanes, Whole());
      const int shift = bits == 8 ? 4 * plane : quad % fields * bits;
      weights[v] = hn::And(shift == 0   ? word
                           : shift == 2 ? hn::ShiftRight<2>(word)
                           : shift == 4 ? hn::ShiftRight<4>(word)
                                        : hn::ShiftRight<6>(word),
                           mask);
    }
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Words x = splat_four(left[r] + k + 4 * quad);
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) sums[r][v].add(x, weights[v]);
    }
  }
}

template <int rows>
HWY_INLINE void finish_tile(const BlockProduct& job, int64_t row, const Vec (&totals)[rows][vectors]) {
  const Clamp clamp(job.activation);
  for (int r = 0; r < rows; ++r) {
    const float* residual = job.residual.at(row + r).data;
    float* out = job.out.at(row + r).data;
    for_vectors(job.extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      Vec value = i == 0 ? totals[r][0] : totals[r][1];
      if (job.bias != nullptr) value = hn::Add(value, access.load(job.bias + i));
      if (residual != nullptr) value = hn::Add(value, access.load(residual + i));
      access.store(clamp(value), out + i);
    });
  }
}

template <bool by_dot, int bits, int rows>
void multiply_block_tile(const BlockProduct& job, int64_t row) {
  constexpr int64_t words_of_sixteen = bits / 2 * block_panel_width;
  const BlockLayout layout = job.layout;
  const int64_t group = layout.group(), block_bytes = layout.column_bytes() * block_panel_width;
  const int8_t* left[rows];
  Vec totals[rows][vectors];
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    left[r] = job.left.bytes.at(row + r).data;
    totals[r][0] = totals[r][1] = zero();
  }
  RowsOf<GroupScale> scales = job.left.scales.at(row);
  PanelBlock block{layout, job.panel};
  for (int64_t k = 0, depth = layout.blocks * layout.block; k < depth; block.start += block_bytes) {
    const uint32_t* words = block.words();
    for (const int64_t end = k + layout.block; k < end;
         k += group, words += group / 16 * words_of_sixteen, ++scales.data) {
      PLAIT_UNROLL
      for (int64_t ahead = 0; ahead < 8 * words_of_sixteen + 32; ahead += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(words) + fetch_distance + ahead, 0, 2);
      PLAIT_UNROLL
      for (int plane = 0; plane < (bits == 8 ? 2 : 1); ++plane) {
        GroupSum<by_dot> sums[rows][vectors];
        add_sixteen<bits>(sums, left, k, words, plane);
        if (group > 16) [[likely]]
          add_sixteen<bits>(sums, left, k + 16, words + words_of_sixteen, plane);
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v) {
          const Vec factors = plane == 0 ? block.scales(v) : hn::Mul(block.scales(v), splat(16));
          const Vec zeros = block.zeros(v);
          PLAIT_UNROLL
          for (int r = 0; r < rows; ++r) {
            const GroupScale& own = scales.data[r * scales.stride];
            Vec real = hn::Mul(sums[r][v].total(), splat(own.scale));
            if (plane == 0) real = hn::NegMulAdd(zeros, splat(own.sum), real);
            totals[r][v] = hn::MulAdd(real, factors, totals[r][v]);
          }
        }
      }
    }
  }
  finish_tile(job, row, totals);
}

template <bool by_dot, int bits>
void multiply_block_rows(const BlockProduct& job) {
  int64_t row = 0;
  for (; row + block_tile_rows <= job.extent.rows; row += block_tile_rows)
    multiply_block_tile<by_dot, bits, block_tile_rows>(job, row);
  for (; row < job.extent.rows; ++row) multiply_block_tile<by_dot, bits, 1>(job, row);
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
