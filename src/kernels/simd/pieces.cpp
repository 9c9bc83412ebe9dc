// Conversions between floats and their bfloat16 pieces, and from weights that are stored narrow.
#include "kernels/simd/pieces.hpp"

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t side = PieceBlock::side, line = PieceBlock::line, block_words = PieceBlock::words;

using Signed = hn::Vec<decltype(signed_tag)>;

/// As integers these compare as the magnitudes do, with NaN above all.
HWY_INLINE Signed magnitude_bits(Vec x) { return hn::BitCast(signed_tag, hn::Abs(x)); }

HWY_INLINE bool all_below(Signed magnitudes, float limit) {
  return hn::AllTrue(signed_tag, hn::Lt(magnitudes, hn::Set(signed_tag, std::bit_cast<int32_t>(limit))));
}

/// The nearest bfloat16. A tie has to go to the even one only where the remainder is dropped.
template <bool ties_to_even>
HWY_INLINE Words nearest_piece(Vec x) {
  const Words bits = hn::BitCast(word_tag, x);
  if constexpr (!ties_to_even) return upper_halves(hn::Add(bits, splat_word(0x8000)));
  const Words is_odd = hn::And(hn::ShiftRight<16>(bits), splat_word(1));
  return upper_halves(hn::Add(hn::Add(bits, splat_word(0x7FFF)), is_odd));
}

/// Stores a vector of pairs in each piece's block.
template <int pieces>
HWY_INLINE void split_pairs(Vec low, Vec high, PiecePair* out) {
  low = hn::Mul(low, splat(piece_scale));
  high = hn::Mul(high, splat(piece_scale));
  PLAIT_UNROLL
  for (int piece = 0; piece < pieces; ++piece) {
    const auto take = [&](Vec& rest) PLAIT_LAMBDA {
      // What two pieces leave is a bfloat16 already.
      if (piece == 2) return hn::BitCast(word_tag, rest);
      const Words taken = piece + 1 == pieces ? nearest_piece<true>(rest) : nearest_piece<false>(rest);
      rest = hn::Sub(rest, hn::BitCast(tag, taken));
      return taken;
    };
    store_words(hn::Or(hn::ShiftRight<16>(take(low)), take(high)), out + piece * block_words, Whole());
  }
}

template <int pieces>
bool split_row_into(int64_t depth, const float* in, PiecePair* out) {
  Signed largest = hn::Zero(signed_tag);
  float last_block[side];
  for (; depth > 0; depth -= side, in += side, out += pieces * block_words) {
    if (depth < side) {
      std::fill_n(last_block, side, 0.0F);
      std::memcpy(last_block, in, depth * sizeof(float));
      in = last_block;
    }
    PLAIT_UNROLL
    for (int64_t pair = 0; pair < line; pair += lanes) {
      const Vec low = load(in + pair), high = load(in + line + pair);
      largest = hn::Max(largest, hn::Max(magnitude_bits(low), magnitude_bits(high)));
      split_pairs<pieces>(low, high, out + pair);
    }
  }
  return all_below(largest, tame_limit);
}

/// Of the pair that holds this depth of this column, in the block of the first piece.
constexpr int64_t right_position(int64_t depth, int64_t column, int pieces) {
  return depth / side * pieces * block_words + (column / line * line + depth % line) * line + column % line;
}

template <int pieces>
void split_columns_into(Extent extent, ConstRows in, PiecePair* out, int64_t column) {
  for (int64_t top = 0; top < extent.rows; top += side) {
    const int64_t depths = extent.rows - top;
    for (int64_t i = 0; i < extent.columns; i += lanes) {
      const float* from = in.data + top * in.stride + i;
      PiecePair* to = out + right_position(top, column + i, pieces);
      for (int64_t k = 0; k < line; ++k) {
        split_pairs<pieces>(k < depths ? load(from + k * in.stride) : zero(),
                            k + line < depths ? load(from + (k + line) * in.stride) : zero(), to + k * line);
      }
    }
  }
}

template <Storage storage>
void widen_from(int64_t count, const uint16_t* in, float* out) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += lanes) store(load_narrow<storage>(in + i), out + i);
}

}  // namespace

Survey survey(int64_t count, const float* in) {
  Signed largest = hn::Zero(signed_tag);
  Words any_bits = splat_word(0), lost_bits = splat_word(0);
  for_vectors(count, [&](int64_t i, auto access) PLAIT_LAMBDA {
    const Vec x = hn::Abs(access.load(in + i));
    largest = hn::Max(largest, magnitude_bits(x));
    any_bits = hn::Or(any_bits, hn::BitCast(word_tag, x));
    // Adding a half rounds a small number to a multiple of the least float16.
    const Vec small = at_most(splat(0.5F), x), rounded = hn::Sub(hn::Add(small, splat(0.5F)), splat(0.5F));
    lost_bits = hn::Or(lost_bits, hn::BitCast(word_tag, hn::Xor(small, rounded)));
  });
  const auto are_clear = [](Words words, int32_t mask) PLAIT_LAMBDA {
    return hn::AllTrue(word_tag, hn::Eq(hn::And(words, splat_word(mask)), splat_word(0)));
  };
  return {
      .are_tame = all_below(largest, tame_limit),
      .fit_float16 = all_below(largest, 0x1p16F) && are_clear(any_bits, 0x1FFF) && are_clear(lost_bits, -1),
      .fit_bfloat16 = are_clear(any_bits, 0xFFFF)};
}

bool split_row(int64_t depth, const float* in, int pieces, PiecePair* out) {
  return (pieces == 3   ? split_row_into<3>
          : pieces == 2 ? split_row_into<2>
                        : split_row_into<1>)(depth, in, out);
}

void split_columns(Extent extent, ConstRows in, int pieces, PiecePair* out, int64_t column) {
  const auto split = pieces == 3   ? split_columns_into<3>
                     : pieces == 2 ? split_columns_into<2>
                                   : split_columns_into<1>;
  split(extent, in, out, column);
}

void join_columns(Extent extent, const PiecePair* in, int64_t column, int64_t first, int pieces, Rows out) {
  for (int64_t k = first; k < first + extent.rows; ++k) {
    for (int64_t i = 0; i < extent.columns; i += lanes) {
      Vec sum = zero();
      for (int piece = pieces - 1; piece >= 0; --piece) {
        const Words pairs =
            load_words(in + right_position(k, column + i, pieces) + piece * block_words, Whole());
        sum = hn::Add(sum, k % side < line ? low_pieces(pairs) : high_pieces(pairs));
      }
      store(hn::Mul(sum, splat(1 / piece_scale)), out.at(k - first, i).data);
    }
  }
}

void widen(Storage storage, int64_t count, const uint16_t* in, float* out) {
  (storage == Storage::float16 ? widen_from<Storage::float16> : widen_from<Storage::bfloat16>)(count, in,
                                                                                               out);
}

void finish_pieces(const PieceSums& job) {
  const Clamp clamp(job.activation);
  const auto [extent, sums, out, accumulates, bias, residual, activation] = job;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float *from = sums + row * side, *added = residual.at(row).data;
    float* const to = out.at(row).data;
    const float* const start = accumulates ? to : bias;
    for_vectors(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      Vec value = hn::MulAdd(load(from + i), splat(1 / piece_scale / piece_scale),
                             start != nullptr ? access.load(start + i) : zero());
      if (added != nullptr) value = hn::Add(value, access.load(added + i));
      access.store(clamp(value), to + i);
    });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
