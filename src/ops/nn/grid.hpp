// Sampling an image at computed positions, and the positions that an affine map gives.
#pragma once

#include "graph/op.hpp"
#include "ops/support/taps.hpp"

namespace plait {

/// Inputs: x [N, C, D1, ..., Dr], grid [N, O1, ..., Or, r] with the innermost axis's coordinate first.
struct GridSample final : Op {
  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  /// In pixels. It rounds as the grid's own arithmetic would, since that decides ties for `nearest`.
  template <class Real>
  double position_of(double coordinate, int64_t size) const {
    const Real shifted = static_cast<Real>(coordinate) + 1, length = static_cast<Real>(size);
    return align_corners ? shifted / 2 * (length - 1) : (shifted * length - 1) / 2;
  }

  /// The pixel that stands for `index`, or -1 for a zero.
  int64_t padded(int64_t index, int64_t size) const;

  /// As in PyTorch, the padding applies to each tap, and not to the position.
  Taps taps_at(double position, int64_t size) const;

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

/// Inputs: matrices [N, r, r + 1], the image's sizes (N, C and r more).
struct AffineGrid final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  /// From -1 to 1.
  double coordinate_of(int64_t index, int64_t size) const;

  bool align_corners = false;
};

}  // namespace plait
