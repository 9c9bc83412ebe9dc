// Conversions around a product by block-quantised weights: its rows to bytes, or its weights to floats.
#include <bit>

#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// Of 16 depths, the one that each position of RoundedRows holds.
constexpr std::array<uint8_t, 16> depth_order(int bits) {
  const int fields = 8 / bits;
  std::array<uint8_t, 16> order{};
  for (int i = 0; i < 16; ++i)
    order[i] = static_cast<uint8_t>(i / (4 * fields) * 4 * fields + i % 4 * fields + i / 4 % fields);
  return order;
}
constexpr std::array<uint8_t, 16> depth_orders[] = {depth_order(2), depth_order(4), depth_order(8)};

template <int group>
HWY_INLINE GroupScale round_group(const float* in, const uint8_t* order, int8_t* out) {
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
    for (int i = 0; i < 16; ++i) out[first + i] = static_cast<int8_t>(bytes[first + order[i]]);
#else
    const hn::Full128<uint8_t> d;
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, bytes + first), hn::LoadU(d, order)), d,
               reinterpret_cast<uint8_t*>(out + first));
#endif
  }
  // An infinity times an inverse of 0 has made the sum NaN, which every result takes.
  return {scale, scale * hn::GetLane(hn::SumOfLanes(tag, sum))};
}

template <int group>
void round_groups(const BlockLayout& layout, int64_t depth, const float* in, RoundedRows out) {
  const uint8_t* order = depth_orders[layout.bits / 4].data();
  for (int64_t k = 0; k < layout.blocks * layout.block; k += group) {
    float padded[group];
    const bool is_whole = k + group <= depth;
    for (int64_t i = 0; !is_whole && i < group; ++i) padded[i] = k + i < depth ? in[k + i] : 0;
    out.scales.data[k / group] = round_group<group>(is_whole ? in + k : padded, order, out.bytes.data + k);
  }
}

}  // namespace

void round_row(const BlockLayout& layout, int64_t depth, const float* in, RoundedRows out) {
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
