// The arguments of the SIMD loops on 8-bit integers. simd_target.hpp lists the loops.
#pragma once

#include <array>

#include "kernels/float_arguments.hpp"

namespace plait::kernels {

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

/// out = left * panel, for all the panel's columns, modulo 2^32. PanelFormat says how both lie.
struct ByteProduct {
  int64_t rows = 0;
  bool is_narrow = false;  ///< only the first vector of columns is needed
  int64_t depth = 0;       ///< the bytes of a row: whole units of the micro-kernel's depth
  ConstBytes left;
  const int8_t* panel = nullptr;
  Sums out;
  /// What the caller will read next; it is fetched into the cache little by little.
  const int8_t* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

/// Without a dot-product instruction, bytes are fast only if their products are first added up in 16 bits.
/// That is exact for any left factor if the positive weights that meet in such a sum total at most this, and
/// so do the negative ones: 255 * 128 fits.
inline constexpr int byte_budget = 128;

/// Four amounts that packing took out of one column's weights, to keep them within the budget. The first two
/// share a budget of their own, and so do the last two.
struct Correction {
  uint16_t depths[4];
  int8_t amounts[4];
};

/// Adds to some columns of sums what their corrections contribute. A vector holds many rows here, so each
/// column pays only for its own corrections.
struct Corrections {
  static constexpr int64_t most_rows = 64;

  Extent extent;
  const uint8_t* left = nullptr;  ///< transposed: [depth][most_rows]
  const Correction* all = nullptr;
  const int64_t* starts = nullptr;  ///< in `all`: for each column, and then the end
  Sums sums;                        ///< with room for `most_rows` rows of whole vectors
};

/// Widens part of a line of pixels for a depthwise convolution. Each word gets a channel of one pixel in its
/// low half, and of the pixel `dilation` further in its high half.
struct PairedPixels {
  int64_t count = 0, channels = 0;
  ConstBytes line;    ///< from its first pixel
  int64_t width = 0;  ///< 0 for a line in the padding
  int64_t first = 0, step = 1, dilation = 1;
  Levels levels;         ///< the padding is the zero point, and signed bytes become unsigned
  RowsOf<uint32_t> out;  ///< in whole vectors
};

/// One row of sums of such a convolution.
struct PairedTaps {
  Extent extent;  ///< pixels by channels
  int64_t pairs = 0;
  const uint32_t* const* inputs = nullptr;  ///< for each pair of taps, what it reads for the first pixel
  int64_t step = 0;                         ///< from there to the next pixel's
  const uint32_t* weights = nullptr;  ///< two 16-bit halves in each, as [vector of channels][pair][lane]
  Sums out;                           ///< in whole vectors
};

// The transforms of Winograd's F(4x4, 3x3) on integers, where each point is a product of shorts.

struct IntegerTileInputs {
  WinogradTiles tiles;
  int64_t channels = 0;  ///< at least a vector of shorts
  ConstBytes images;
  const uint8_t* padding = nullptr;  ///< a pixel of zero points
  uint8_t sign_bit = 0;
  RowsOf<int16_t> out;  ///< a row for each tile, of the first point
  int64_t point_stride = 0;
};

/// One row of six points of a panel of filters.
struct IntegerTileWeights {
  int64_t row = 0;
  int64_t pairs = 0;             ///< of channels
  const int8_t* taps = nullptr;  ///< [pair][tap][filter][2]
  RowsOf<int16_t> out;           ///< the panel of each point
};

/// The sums of the convolution, for tiles that lie side by side. Each must be below 2^25 in magnitude.
struct IntegerTileOutputs {
  int64_t tiles = 0, channels = 0;
  Sums in;  ///< a row for each tile, of the first point
  int64_t point_stride = 0;
  Sums out;  ///< a row for each pixel of the first line; in whole vectors
  int64_t line_stride = 0;
};

/// out = quantize(activation(dequantize(a) + dequantize(b))), with one scale and zero point for each.
struct ByteSum {
  Extent extent;
  ConstBytes a, b;
  Bytes out;  ///< may be `a`
  Levels a_levels, b_levels, out_levels;
  Activation activation;  ///< only a clamp is applied
};

/// A function of one byte, by the byte's bits.
using ByteTable = std::array<uint8_t, 256>;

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
