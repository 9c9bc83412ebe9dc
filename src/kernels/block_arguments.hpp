// The arguments of the SIMD loops on weights of 2, 4 or 8 bits that have a scale for each block of the depth.
#pragma once

#include "kernels/byte_arguments.hpp"

namespace plait::kernels {

/// How such weights lie once they are packed. A panel is two vectors of columns. For each block it has their
/// scales, then any zero points, then [word][column], where each word is as the file has it.
struct BlockLayout {
  bool operator==(const BlockLayout&) const = default;

  int64_t parameter_bytes() const { return parameters == Storage::floats ? 4 : 2; }
  int64_t words() const { return block * bits / 32; }
  /// Of one column of one block.
  int64_t column_bytes() const { return (has_zeros ? 2 : 1) * parameter_bytes() + 4 * words(); }
  int64_t panel_bytes(int64_t width) const { return blocks * width * column_bytes(); }
  /// The depths of a row of the left factor that are rounded with one scale.
  int64_t group() const { return std::min<int64_t>(block, 32); }
  int64_t groups() const { return blocks * block / group(); }
  float default_zero() const { return static_cast<float>(1 << (bits - 1)); }

  int bits = 4;
  int64_t block = 32, blocks = 0;
  Storage parameters = Storage::floats;  ///< of the scales and the zero points
  bool has_zeros = false;
};

/// One group of one row of a left factor, in signed bytes. Within a word of weights, first come the depths of
/// each byte's lowest field, then those of the next.
struct RoundedGroup {
  int8_t bytes[32];
  float scale;
  float sum;  ///< of what the bytes stand for
};

/// A left factor lies as [tile of rows][group][row], in whole blocks and whole tiles. With 4 rows by 2
/// vectors, 8 sums, 2 vectors of weights and their mask fit 16 registers, and each unpacked vector of weights
/// enters 4 products.
inline constexpr int block_tile_rows = 4;

/// out = activation(bias + left * panel + residual). A row's sum does not depend on the other rows.
struct BlockProduct {
  Extent extent;  ///< at most a panel's columns
  BlockLayout layout;
  const RoundedGroup* left = nullptr;
  const std::byte* panel = nullptr;
  Rows out;
  const float* bias = nullptr;
  ConstRows residual;
  Activation activation;  ///< only a clamp is applied
};

}  // namespace plait::kernels
