// Narrow floats in the lanes of the target being compiled. Include it after every other header.
#pragma once

#include "kernels/piece_arguments.hpp"
#include "kernels/simd/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

/// A bfloat16 is the upper half of a float32.
HWY_INLINE Words upper_halves(Words words) { return hn::And(words, hn::Set(word_tag, 0xFFFF0000)); }
HWY_INLINE Vec low_pieces(Words pairs) { return hn::BitCast(tag, hn::ShiftLeft<16>(pairs)); }
HWY_INLINE Vec high_pieces(Words pairs) { return hn::BitCast(tag, upper_halves(pairs)); }

/// Highway gets infinities and NaN wrong on some targets, so these must be finite.
template <Storage storage>
HWY_INLINE Vec load_narrow(const uint16_t* from) {
  const auto bits = hn::LoadU(hn::Rebind<uint16_t, Tag>(), from);
  if constexpr (storage == Storage::bfloat16) {
    return low_pieces(hn::PromoteTo(word_tag, bits));
  } else {
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits));
  }
}

// The entries of this target's table; see SimdTarget.
template <bool is_model>
void multiply_pairs(const PieceProduct& product);
Survey survey(int64_t count, const float* in);
bool split_row(int64_t depth, const float* in, int pieces, PiecePair* out);
void split_columns(Extent extent, ConstRows in, int pieces, PiecePair* out, int64_t column);
void join_columns(Extent extent, const PiecePair* in, int64_t column, int64_t first, int pieces, Rows out);
void widen(Storage storage, int64_t count, const uint16_t* in, float* out);
void finish_pieces(const PieceSums& job);

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
