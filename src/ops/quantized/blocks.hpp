// com.microsoft's operators on weights of 2, 4 or 8 bits, where each block of a row has a scale of its own.
// Several weights share a byte, the first in the lowest bits. A weight stands for (its value - the zero
// point) * the scale.
#pragma once

#include <algorithm>

#include "graph/op.hpp"

namespace plait {

struct BlockFormat {
  bool operator==(const BlockFormat&) const = default;

  int64_t default_zero() const { return int64_t{1} << (bits - 1); }
  /// Of that many weights, or of that many zero points.
  int64_t bytes_for(int64_t count) const { return (count * bits + 7) / 8; }
  int at(const uint8_t* bytes, int64_t index) const {
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
  }

  int64_t bits = 4;
  int64_t block = 32;  ///< a power of two, from 16 on
};

/// A block size for rows that have one scale each: the largest up to 256 that needs no padding, or else 16.
inline int64_t block_for_one_scale(int64_t depth) { return std::clamp<int64_t>(depth & -depth, 16, 256); }

/// x times the transpose of the weights, plus a bias.
struct MatMulBlocks final : Op {
  /// The weights are [columns][blocks][a block's bytes], and the scales [columns][blocks]. The zero points
  /// are floats like the scales, or else packed like the weights, with each column's in whole bytes. `groups`
  /// gives each depth its block, in place of the one that it lies in. All from the zero points on are
  /// optional.
  enum Input : size_t { x, weights, scales, zeros, groups, bias };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis + 1 < question.output.rank() ? question.first_input_along(question.axis) : AxisUse();
  }

  int64_t blocks() const { return (depth + format.block - 1) / format.block; }

  BlockFormat format;
  int64_t depth = 0, columns = 0;
  bool may_round_input = false;  ///< to 8 bits
};

/// The rows of a table whose last axis is in blocks.
struct GatherBlocks final : Op {
  enum Input : size_t { table, indices, scales, zeros };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  BlockFormat format;
  int64_t blocked_axis = 1;
  /// The table is [rows][blocks][a block's bytes], as a product that shares it has it. No file says so.
  bool has_axis_of_blocks = false;
};

}  // namespace plait
