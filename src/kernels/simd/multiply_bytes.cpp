// The matrix micro-kernel on bytes. See BytePanel for why its 16-bit sums are exact.
#include <span>

#include "kernels/simd/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int vectors = byte_panel_vectors;
constexpr int64_t vector_bytes = 4 * lanes;

// Here each lane of `Words` holds four bytes, or two 16-bit sums.

HWY_INLINE Words load_weights(const int8_t* from) { return load_words(from, Whole()); }

HWY_INLINE Words splat_four(const uint8_t* from) {
  uint32_t four = 0;
  std::memcpy(&four, from, sizeof four);
  return hn::Set(word_tag, four);
}

#if HWY_TARGET == HWY_SCALAR

// One lane has no halves, so it keeps the whole sum.
using Pairs = Words;

HWY_INLINE Pairs multiply_pairs(Words x, Words weights) {
  int32_t sum = 0;
  PLAIT_UNROLL
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<uint8_t>(x.raw >> shift) * static_cast<int8_t>(weights.raw >> shift);
  return splat_word(sum);
}

HWY_INLINE void add_pairs(Words& sums, Pairs pairs) { sums = hn::Add(sums, pairs); }

HWY_INLINE Words pick(const uint8_t* window, Words positions) {
  uint32_t four = 0;
  for (int shift = 0; shift < 32; shift += 8)
    four |= uint32_t{window[positions.raw >> shift & 0xFF]} << shift;
  return hn::Set(word_tag, four);
}

#else

constexpr hn::Repartition<int16_t, Tag> pair_tag;
using Pairs = hn::Vec<decltype(pair_tag)>;

/// The products of unsigned and signed bytes, with neighbours added.
HWY_INLINE Pairs multiply_pairs(Words x, Words weights) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(x.raw, weights.raw)};
#elif HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(x.raw, weights.raw)};
#else
  // A tile takes each factor apart once, for all the products that it enters.
  const Pairs left = hn::BitCast(pair_tag, x), right = hn::BitCast(pair_tag, weights);
  const auto high = hn::ShiftRight<8>(hn::BitCast(hn::Repartition<uint16_t, Tag>(), x));
  return hn::Add(hn::Mul(hn::And(left, hn::Set(pair_tag, 0xFF)), hn::ShiftRight<8>(hn::ShiftLeft<8>(right))),
                 hn::Mul(hn::BitCast(pair_tag, high), hn::ShiftRight<8>(right)));
#endif
}

/// Adds both halves of each lane to its sum.
HWY_INLINE void add_pairs(Words& sums, Pairs pairs) {
#if HWY_TARGET == HWY_NEON
  sums.raw = vreinterpretq_u32_s32(vpadalq_s16(vreinterpretq_s32_u32(sums.raw), pairs.raw));
#else
  // Left to itself, g++ reorders a tile's additions until it has to spill their terms. No register is free
  // for the ones.
  alignas(64) static constexpr uint32_t ones[16] = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                    0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                    0x10001, 0x10001, 0x10001, 0x10001};
  auto sum = sums.raw, terms = pairs.raw;
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "+v"(terms) : "m"(ones));
  sums.raw = sum;
#endif
}

HWY_INLINE Words pick(const uint8_t* window, Words positions) {
  return hn::TableLookupBytes(hn::LoadDup128(hn::Repartition<uint8_t, Tag>(), window), positions);
}

#endif

/// Adds to each lane the products of its four bytes, by VNNI. In assembly, since the rest of this target must
/// run without it.
HWY_INLINE void add_dot([[maybe_unused]] Words& sums, [[maybe_unused]] Words x,
                        [[maybe_unused]] Words weights) {
#if HWY_TARGET == HWY_AVX3
  auto sum = sums.raw;  // as an operand itself, the tile's sum would stay on the stack
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x.raw), "v"(weights.raw));
  sums.raw = sum;
#endif
}

template <int rows, bool by_dot>
HWY_INLINE void multiply_tile(const ByteProduct& job, int64_t row) {
  Words sums[rows][vectors];
  const uint8_t* left[rows];
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    const uint8_t* start = job.left.data + (row + r) * job.left.stride;
    conceal(start);
    left[r] = start;
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) sums[r][v] = hn::Zero(word_tag);
  }

  const int8_t* panel = job.panel.data;
  // Two vectors for each of the tile's: eight depths of weights, or a correction's positions and weights.
  Words first[vectors], second[vectors];
  const auto load_step = [&]() PLAIT_LAMBDA {
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      first[v] = load_weights(panel + v * vector_bytes);
      second[v] = load_weights(panel + (vectors + v) * vector_bytes);
    }
    panel += 2 * vectors * vector_bytes;
  };

  for (int64_t window = 0, depth = job.depth; window < depth; window += BytePanel::window) {
    conceal(window);
    PLAIT_UNROLL
    for (int64_t k = 0; k < BytePanel::window; k += 8) {
      load_step();
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Words near = splat_four(left[r] + window + k), far = splat_four(left[r] + window + k + 4);
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v) {
          if constexpr (by_dot) {
            add_dot(sums[r][v], near, first[v]);
            add_dot(sums[r][v], far, second[v]);
          } else {
            add_pairs(sums[r][v], hn::Add(multiply_pairs(near, first[v]), multiply_pairs(far, second[v])));
          }
        }
      }
    }
  }
  for (const int32_t window : std::span(job.panel.windows, job.panel.corrections)) {
    load_step();
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) {
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        add_pairs(sums[r][v], multiply_pairs(pick(left[r] + window, first[v]), second[v]));
    }
  }

  const Sums out = job.out;
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v)
      store_words(sums[r][v], out.data + (row + r) * out.stride + v * lanes, Whole());
  }
}

template <bool by_dot>
void multiply_tiles(const ByteProduct& product) {
  // The dot product takes one instruction, so it needs twice the sums to hide its latency.
  constexpr int64_t tile = (by_dot ? 2 : 1) * byte_tile_rows, cache_line = 64;
  const int64_t tiles = product.rows / tile;
  const int64_t share = tiles > 1 ? ceil_div(product.prefetch_bytes, tiles) : 0;
  int64_t row = 0;
  for (int64_t fetched = 0, due = share; row + tile <= product.rows; row += tile, due += share) {
    for (; fetched < std::min(due, product.prefetch_bytes); fetched += cache_line)
      __builtin_prefetch(product.prefetch + fetched, 0, 2);
    multiply_tile<tile, by_dot>(product, row);
  }
  if (by_dot && product.rows - row >= 4) {
    multiply_tile<4, by_dot>(product, row);
    row += 4;
  }
  if (product.rows - row == 3) multiply_tile<3, by_dot>(product, row);
  if (product.rows - row == 2) multiply_tile<2, by_dot>(product, row);
  if (product.rows - row == 1) multiply_tile<1, by_dot>(product, row);
}

}  // namespace

void multiply_bytes(const ByteProduct& product) { multiply_tiles<false>(product); }

#if HWY_TARGET == HWY_AVX3
void multiply_bytes_by_dot(const ByteProduct& product) { multiply_tiles<true>(product); }
#endif

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
