// Bytes and 32-bit integers in the lanes of the target being compiled. Include it after every other header.
#pragma once

#include "kernels/byte_arguments.hpp"
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

/// Unsigned, so that sums wrap on the scalar target too.
using WordTag = hn::RebindToUnsigned<Tag>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag word_tag;
inline constexpr hn::RebindToSigned<Tag> signed_tag;

inline constexpr int byte_panel_vectors = 2;
/// Within a budget: 8 sums, 4 vectors of weights and 4 for products fit 16 registers.
inline constexpr int budget_tile_rows = 4;
/// With one instruction for a step, it takes 12 sums, or 16 in 32 registers, to hide the latency.
inline constexpr int dot_tile_rows = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 8 : 6;

HWY_INLINE Words splat_word(int32_t value) { return hn::Set(word_tag, static_cast<uint32_t>(value)); }
HWY_INLINE Vec to_float(Words words) { return hn::ConvertTo(tag, hn::BitCast(signed_tag, words)); }

HWY_INLINE Words load_words(const void* from, Whole /*access*/) {
  return hn::LoadU(word_tag, static_cast<const uint32_t*>(from));
}
HWY_INLINE Words load_words(const void* from, Partial access) {
  return hn::BitCast(word_tag, access.load(static_cast<const float*>(from)));
}

HWY_INLINE void store_words(Words words, void* to, Whole /*access*/) {
  hn::StoreU(words, word_tag, static_cast<uint32_t*>(to));
}
HWY_INLINE void store_words(Words words, void* to, Partial access) {
  uint32_t padded[lanes];
  hn::StoreU(words, word_tag, padded);
  std::memcpy(to, padded, std::min(access.count, lanes) * sizeof(uint32_t));
}

HWY_INLINE Words splat_four(const void* from) {
  uint32_t four = 0;
  std::memcpy(&four, from, sizeof four);
  return hn::Set(word_tag, four);
}

/// A byte into each lane.
HWY_INLINE Words load_bytes(const uint8_t* from, Whole /*access*/) {
  return hn::PromoteTo(word_tag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), from));
}
HWY_INLINE Words load_bytes(const uint8_t* from, Partial access) {
  uint8_t padded[lanes] = {};
  for (int64_t i = 0; i < std::min(access.count, lanes); ++i) padded[i] = from[i];
  return load_bytes(padded, Whole());
}

/// The low byte of each lane.
HWY_INLINE void store_bytes(Words words, uint8_t* to, Whole /*access*/) {
  const hn::Rebind<uint8_t, Tag> narrow;
  hn::StoreU(hn::TruncateTo(narrow, words), narrow, to);
}
HWY_INLINE void store_bytes(Words words, uint8_t* to, Partial access) {
  uint8_t padded[lanes];
  store_bytes(words, padded, Whole());
  for (int64_t i = 0; i < std::min(access.count, lanes); ++i) to[i] = padded[i];
}

/// Calls `body(index, tag)` over `count` bytes: by whole vectors, then by 16 at most, then singly.
template <class Body>
HWY_INLINE void for_bytes(int64_t count, const Body& body) {
  int64_t index = 0;
  const auto pass = [&](auto bytes) PLAIT_LAMBDA {
    const auto width = static_cast<int64_t>(hn::MaxLanes(bytes));
    for (; index + width <= count; index += width) body(index, bytes);
  };
  pass(hn::ScalableTag<uint8_t>());
  pass(hn::CappedTag<uint8_t, 16>());
  pass(hn::CappedTag<uint8_t, 1>());
}

/// How a micro-kernel multiplies a word of its left factor by a vector of words of weights.
enum class ByteStep { dot, dot_model, budget, shorts };

// The entries of this target's table; see SimdTarget.
template <ByteStep step>
void multiply_words(const ByteProduct& product);
void multiply_byte_squares(const ByteProduct& product);  // only on NEON
void correct(const Corrections& job);                    // not on the scalar target
void integer_tile_inputs(const IntegerTileInputs& job);  // these three only on x86's vectors
void integer_tile_weights(const IntegerTileWeights& job);
void integer_tile_outputs(const IntegerTileOutputs& job);
void pair_pixels(const PairedPixels& job);
void sum_paired_taps(const PairedTaps& job);
void add_bytes(const ByteSum& job);
void look_up(Extent extent, ConstBytes in, const ByteTable& table, Bytes out);
void copy_bytes(Extent extent, ConstBytes in, uint8_t flip, Bytes out);
void transpose_bytes(Extent extent, ConstBytes in, Bytes out);
void widen_bytes(Extent extent, ConstBytes in, RowsOf<int16_t> out);
void sum_bytes(Extent extent, ConstBytes in, int32_t* row_sums);
void add_outer_product(Extent extent, const int32_t* by_row, const int32_t* by_column, Sums sums);
void rescale(const Rescale& job);
void add_whole(Extent extent, ConstRows in, bool accumulate, Sums out);
void quantize(Extent extent, ConstRows in, const Levels& levels, Bytes out);
void dequantize(Extent extent, ConstBytes in, const Levels& levels, Rows out);
Range range(int64_t count, const float* in);
void keep_greater(Extent extent, ConstBytes in, bool is_signed, Bytes out);

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
