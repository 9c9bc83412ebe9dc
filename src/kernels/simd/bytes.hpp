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

/// 4 rows by 2 vectors: 8 sums, 4 vectors of weights and 4 for products fit 16 registers.
inline constexpr int byte_panel_vectors = 2;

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

// The entries of this target's table; see SimdTarget.
void multiply_bytes(const ByteProduct& product);
void multiply_bytes_by_dot(const ByteProduct& product);  // only on AVX-512
void rescale(const Rescale& job);
void add_whole(Extent extent, ConstRows in, bool accumulate, Sums out);
void quantize(Extent extent, ConstRows in, const Levels& levels, Bytes out);
void dequantize(Extent extent, ConstBytes in, const Levels& levels, Rows out);
Range range(int64_t count, const float* in);
void flip_signs(int64_t count, uint8_t* bytes);
void keep_greater(Extent extent, ConstBytes in, bool is_signed, Bytes out);

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
