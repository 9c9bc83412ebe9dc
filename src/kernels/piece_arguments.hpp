// The arguments of the loops that multiply float32 factors as sums of bfloat16 pieces.
//
// A float32 is exactly the sum of three bfloat16 numbers: itself rounded, the remainder rounded, and what is
// left. A product of two pieces is exact in float32, and matrix units add up such products many times as fast
// as vector units add up those of floats.
#pragma once

#include "kernels/float_arguments.hpp"

namespace plait::kernels {

/// How much of each factor a product must keep. The value is the number of pieces.
enum class Precision { medium = 1, high = 2, highest = 3 };

/// Two pieces in a word: the low half is that of some depth, and the high half that of 16 depths further.
using PiecePair = uint32_t;

/// One piece of 32 rows, or of 32 columns, over 32 depths. A left block is [row][pair]. A right block is
/// [half of the columns][pair][column]. Either is two tiles of 16 lines of 16 words.
struct PieceBlock {
  static constexpr int64_t side = 32, line = 16, words = side * line;

  /// The words of `count` rows or columns. They lie as [32 of them][32 depths][piece][block].
  static constexpr int64_t words_for(int64_t count, int64_t depth, int pieces) {
    return ceil_div(count, side) * ceil_div(depth, side) * pieces * words;
  }
};

/// Factors are multiplied by this before they are split. Matrix units take denormal numbers for zero, and it
/// lifts the last piece of the smallest normal float32 above them.
inline constexpr float piece_scale = 0x1p24F;
/// A factor is *tame* if it is below this in magnitude. Scaled sums of 768 products of those cannot overflow.
/// Other factors, which include the infinities and NaN, are left to the vector kernel.
inline constexpr float tame_limit = 0x1p32F;

/// sums = left * right, from those products of pieces i and j for which i + j < left_pieces.
struct PieceProduct {
  int64_t rows = 0;
  int64_t blocks = 0;  ///< of the depth
  int left_pieces = 1, right_pieces = 1;
  const PiecePair* left = nullptr;
  const PiecePair* right = nullptr;  ///< 32 columns
  float* sums = nullptr;             ///< [rows, rounded up to a block's][32]
  /// What the caller will read next; it is fetched into the cache little by little.
  const void* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

/// out = activation(start + sums / piece_scale^2 + residual), where start is `out` itself, the bias, or zero.
struct PieceSums {
  Extent extent;
  const float* sums = nullptr;  ///< as PieceProduct leaves them
  Rows out;
  bool accumulate = false;
  const float* bias = nullptr;  ///< padded to whole vectors
  ConstRows residual;
  Activation activation;  ///< only a clamp is applied
};

/// What is true of all of some floats.
struct Survey {
  void operator&=(const Survey& more) {
    *this = {are_tame && more.are_tame, fit_float16 && more.fit_float16, fit_bfloat16 && more.fit_bfloat16};
  }

  bool are_tame = true;
  /// That type holds them exactly. These mean nothing unless they are tame.
  bool fit_float16 = true, fit_bfloat16 = true;
};

}  // namespace plait::kernels
