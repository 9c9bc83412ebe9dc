// Rotary position embedding whose cosines and sines have been picked for each token already. Rewrites and the
// reader make it; no file names it.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Turns the pairs at the start of x's last axis. The other elements stay.
struct RotaryByAngles final : Op {
  /// The last axis of both tables has an angle for each pair. All the other axes broadcast.
  enum Input : size_t { x, cosines, sines };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t pairs(int64_t angles) const { return has_both_halves ? angles / 2 : angles; }

  bool interleaved = false;  ///< a pair is two neighbours, and not one from each half
  /// The tables are twice as long, and the second element of a pair has an angle of its own. Models repeat
  /// the angles, but their graphs do not always show that. It excludes `interleaved`.
  bool has_both_halves = false;
};

}  // namespace plait
