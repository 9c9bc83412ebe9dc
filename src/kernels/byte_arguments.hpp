// The arguments of the SIMD loops on 8-bit integers. simd_target.hpp lists the loops.
#pragma once

#include "kernels/float_arguments.hpp"

namespace plait::kernels {

/// The rows that the micro-kernel on bytes computes together; simd/bytes.hpp derives the number. With a
/// dot-product instruction it takes twice as many.
inline constexpr int64_t byte_tile_rows = 4;

/// float32 holds every sum of this many products of two differences of bytes exactly: 256 * 255^2 < 2^24.
inline constexpr int64_t exact_float_depth = 256;

/// Signed or unsigned.
using Bytes = RowsOf<uint8_t>;
using ConstBytes = RowsOf<const uint8_t>;
using Sums = RowsOf<int32_t>;

/// What bytes stand for: real = (byte - zero) * scale.
struct Levels {
  /// A signed byte, xor this, is the unsigned one that is 128 larger.
  uint8_t sign_bit() const { return is_signed ? 0x80 : 0; }
  /// The first zero point, as it goes with that unsigned byte.
  int32_t unsigned_zero() const { return (zeros != nullptr ? *zeros : 0) ^ sign_bit(); }
  float scale() const { return scales != nullptr ? *scales : 1; }
  bool varies() const { return scale_step != 0 || zero_step != 0; }

  /// The levels from this column or row on.
  Levels from(int64_t index) const {
    return {is_signed, scales + index * scale_step, zeros + index * zero_step, scale_step, zero_step};
  }
  /// The levels of this one column or row, applied to all.
  Levels only(int64_t index) const { return {is_signed, from(index).scales, from(index).zeros}; }
  /// The same zero points, with a scale of 1.
  Levels unscaled() const { return {is_signed, nullptr, zeros, 0, zero_step}; }

  bool is_signed = false;
  const float* scales = nullptr;   ///< null for 1
  const uint8_t* zeros = nullptr;  ///< null for 0
  /// 1 if there is one for each column, or for each row of a left factor; 0 if there is one for all.
  int64_t scale_step = 0, zero_step = 0;
};

/// A micro-kernel's width of columns of weights, four consecutive ones to each 32-bit lane.
///
/// Products are first added up in 16 bits, which is what makes bytes fast without a dot-product instruction.
/// That is exact for any left factor if the positive weights that meet in such a sum total at most `budget`,
/// and so do the negative ones. Packing makes it so, and moves what is too much into corrections. With a
/// dot-product instruction only the corrections keep the budget, and the other weights are any bytes.
struct BytePanel {
  /// 255 * 128 fits 16 bits.
  static constexpr int budget = 128;
  /// The stretch of depth from which one correction can pick: the reach of a byte shuffle.
  static constexpr int64_t window = 16;

  /// [depth / 4][column][4], where depths 0, 1, 4 and 5 of every eight share a budget, and so do 2, 3, 6
  /// and 7. Then, for each correction, [column][4] positions in its window, and [column][4] weights for them,
  /// where each pair shares a budget.
  const int8_t* data = nullptr;
  const int32_t* windows = nullptr;  ///< the depth at which each correction's window starts
  int64_t corrections = 0;
};

/// out = left * panel, for all the panel's columns, modulo 2^32.
struct ByteProduct {
  int64_t rows = 0;
  int64_t depth = 0;  ///< in whole windows
  ConstBytes left;    ///< unsigned
  BytePanel panel;
  Sums out;
  /// What the caller will read next; it is fetched into the cache little by little.
  const int8_t* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

/// total = sums + offsets - zero * column_sums, modulo 2^32. Without `scales` that is the result; with them
/// it is total * (scale * scales / divisor) + bias + residual, rounded after each operation, and then
/// clamped.
struct Rescale {
  Extent extent;
  Sums sums;
  int32_t zero = 0;
  float scale = 1, divisor = 1;
  // These have an element for each column. Any may be null.
  const int32_t* column_sums = nullptr;
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* bias = nullptr;
  int64_t scale_step = 1;  ///< 0 if the first of `scales` serves all
  ConstRows residual;
  Activation activation;  ///< only a clamp is applied
  Rows out;               ///< of int32 or float32; it may be `sums`
  /// If not null, the scaled totals are rounded into these instead, with nothing else done to them.
  Bytes bytes;
  Levels levels;  ///< of `bytes`; the scale is not read
};

struct Range {
  float low = 0, high = 0;
};

}  // namespace plait::kernels
