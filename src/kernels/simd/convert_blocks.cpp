// Conversions around a product by block-quantised weights: its rows to bytes, or its weights to floats.
#include <bit>

#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// Of 16 depths, the one that each position of a RoundedGroup holds.
constexpr std::array<uint8_t, 16> depth_order(int bits) {
  const int fields = 8 / bits;
  std::array<uint8_t, 16> order{};
  for (int i = 0; i < 16; ++i)
    order[i] = static_cast<uint8_t>(i / (4 * fields) * 4 * fields + i % 4 * fields + i / 4 % fields);
  return order;
}
constexpr std::array<uint8_t, 16> depth_orders[] = {depth_order(2), depth_order(4), depth_order(8)};

template <int group>
HWY_INLINE void round_group(const float* in, const uint8_t* order, RoundedGroup& out) {
  constexpr int vectors = group / lanes;
  // As integers, magnitudes compare as they should, and NaN is the largest.
  auto largest = hn::Zero(signed_tag);
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v)
    largest = hn::Max(largest, hn::BitCast(signed_tag, hn::Abs(load(in + v * lanes))));
  const float scale = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(signed_tag, largest))) / 127;
  const Vec inverse = splat(scale >= std::numeric_limits<float>::min() ? 1 / scale : 0);

  // Adding this rounds to an integer, and leaves it in the low bits.
  const Vec shifter = splat(0x1.8p23F);
  uint8_t bytes[group];
  Vec sum = zero();
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v) {
    const Vec shifted = hn::Add(hn::Mul(load(in + v * lanes), inverse), shifter);
    sum = hn::Add(sum, hn::Sub(shifted, shifter));
    store_bytes(hn::BitCast(word_tag, shifted), bytes + v * lanes, Whole());
  }
  for (int first = 0; first < group; first += 16) {
#if HWY_TARGET == HWY_SCALAR
    for (int i = 0; i < 16; ++i) out.bytes[first + i] = static_cast<int8_t>(bytes[first + order[i]]);
#else
    const hn::Full128<uint8_t> d;
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, bytes + first), hn::LoadU(d, order)), d,
               reinterpret_cast<uint8_t*>(out.bytes + first));
#endif
  }
  // An infinity times an inverse of 0 has made the sum NaN, which every result takes.
  out.scale = scale;
  out.sum = scale * hn::GetLane(hn::SumOfLanes(tag, sum));
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
/// The same for four whole groups of 32 at once. They share their sums across lanes and their divisions, and
/// x86 packs bytes in a way that Highway lacks.
HWY_INLINE void round_four_groups(const float* in, const uint8_t* order, RoundedGroup* out) {
  // Reduces each of four vectors to one lane.
  const auto across = [&](const __m256i(&v)[4], auto combine) PLAIT_LAMBDA {
    const __m256i first = combine(_mm256_unpacklo_epi32(v[0], v[1]), _mm256_unpackhi_epi32(v[0], v[1])),
                  second = combine(_mm256_unpacklo_epi32(v[2], v[3]), _mm256_unpackhi_epi32(v[2], v[3]));
    const __m256i all = combine(_mm256_unpacklo_epi64(first, second), _mm256_unpackhi_epi64(first, second));
    return _mm256_castsi256_si128(combine(all, _mm256_permute2x128_si256(all, all, 1)));
  };
  const auto greater = [&](__m256i a, __m256i b) PLAIT_LAMBDA { return _mm256_max_epi32(a, b); };
  const auto added = [&](__m256i a, __m256i b) PLAIT_LAMBDA { return _mm256_add_epi32(a, b); };
  __m256i parts[4];
  PLAIT_UNROLL
  for (int64_t g = 0; g < 4; ++g) {
    const auto size = [&](int64_t v) PLAIT_LAMBDA {
      return _mm256_and_si256(_mm256_castps_si256(_mm256_loadu_ps(in + 32 * g + 8 * v)),
                              _mm256_set1_epi32(INT32_MAX));
    };
    parts[g] = greater(greater(size(0), size(1)), greater(size(2), size(3)));
  }
  const __m128 scales = _mm_div_ps(_mm_castsi128_ps(across(parts, greater)), _mm_set1_ps(127));
  float each[3][4];
  _mm_storeu_ps(each[0], scales);
  _mm_storeu_ps(each[1], _mm_and_ps(_mm_div_ps(_mm_set1_ps(1), scales),
                                    _mm_cmpge_ps(scales, _mm_set1_ps(std::numeric_limits<float>::min()))));
  const __m256i shuffle =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(order)));
  PLAIT_UNROLL
  for (int64_t g = 0; g < 4; ++g) {
    __m256i whole[4];
    PLAIT_UNROLL
    for (int64_t v = 0; v < 4; ++v)
      whole[v] =
          _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(in + 32 * g + 8 * v), _mm256_set1_ps(each[1][g])));
    parts[g] = added(added(whole[0], whole[1]), added(whole[2], whole[3]));
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(out[g * block_tile_rows].bytes),
        _mm256_shuffle_epi8(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)),
                            shuffle));
  }
  // The difference is NaN for an infinite scale, and otherwise 0.
  _mm_storeu_ps(each[2], _mm_add_ps(_mm_mul_ps(scales, _mm_cvtepi32_ps(across(parts, added))),
                                    _mm_sub_ps(scales, scales)));
  for (int64_t g = 0; g < 4; ++g)
    out[g * block_tile_rows].scale = each[0][g], out[g * block_tile_rows].sum = each[2][g];
}
#endif

template <int group>
void round_groups(const BlockLayout& layout, int64_t depth, const float* in, RoundedGroup* out) {
  const uint8_t* order = depth_orders[layout.bits / 4].data();
  int64_t k = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  for (; group == 32 && k + 128 <= depth; k += 128)
    round_four_groups(in + k, order, out + k / group * block_tile_rows);
#endif
  for (; k < layout.blocks * layout.block; k += group) {
    float padded[group];
    const bool is_whole = k + group <= depth;
    for (int64_t i = 0; !is_whole && i < group; ++i) padded[i] = k + i < depth ? in[k + i] : 0;
    round_group<group>(is_whole ? in + k : padded, order, out[k / group * block_tile_rows]);
  }
}

}  // namespace

void round_row(const BlockLayout& layout, int64_t depth, const float* in, RoundedGroup* out) {
  (layout.group() == 32 ? round_groups<32> : round_groups<16>)(layout, depth, in, out);
}

void dequantize_blocks(const BlockLayout& layout, const std::byte* panel, int64_t vector, int64_t first,
                       int64_t terms, Rows out) {
  const int bits = layout.bits, depths_shift = std::countr_zero(static_cast<unsigned>(32 / bits));
  const Words mask = splat_word((1 << bits) - 1);
  float* to = out.data;
  for (int64_t k = first, end = first + terms; k < end;) {
    const int64_t index = k / layout.block, start = index * layout.block,
                  stop = std::min(end, start + layout.block);
    const PanelBlock block{layout, panel + index * layout.column_bytes() * block_panel_width};
    const Vec scales = block.scales(vector), zeros = block.zeros(vector);
    const uint32_t* words = block.words() + vector * lanes;
    while (k < stop) {
      const int64_t word = (k - start) >> depths_shift, next = start + ((word + 1) << depths_shift);
      Words fields = hn::ShiftRightSame(load_words(words + word * block_panel_width, Whole()),
                                        static_cast<int>((k - start) * bits % 32));
      for (const int64_t last = std::min(stop, next); k < last; ++k, to += out.stride) {
        store(hn::Mul(hn::Sub(to_float(hn::And(fields, mask)), zeros), scales), to);
        fields = hn::ShiftRightSame(fields, bits);
      }
    }
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
