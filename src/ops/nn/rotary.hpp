// Rotary position embedding as one operator. The reader makes it; no file names it.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Turns pairs of each head's first elements by the angles of its token's position. The other elements stay.
struct Rotary final : Op {
  /// x is [batch, steps, heads, size]. Both tables are [positions, pairs].
  enum Input : size_t { x, cosines, sines, positions };
  /// What the integers of `positions` are.
  enum class Given {
    each,   ///< [batch, steps]; or else one number, the position of every sample's first step
    lasts,  ///< [batch]: the position of each sample's last step. One that has fewer steps starts at 0
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  /// `numbers` are the elements of `positions`. Throws Invalid unless the tables have that position.
  int64_t position(const TensorView& numbers, int64_t sample, int64_t step, int64_t steps,
                   int64_t table_rows) const;

  Given given = Given::each;
  bool interleaved = false;  ///< a pair is two neighbours, and not one from each half
};

}  // namespace plait
