// Resampling along any axes.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// One axis of a Resize, for a concrete input.
struct ResizeAxis {
  int64_t input = 1, output = 1;
  /// The scale is their quotient. They are kept apart so that a coordinate that falls on a tie is exact.
  double numerator = 1, denominator = 1;
  double crop_start = 0, crop_end = 1;

  bool is_identity() const {
    return input == output && numerator == denominator && crop_start == 0 && crop_end == 1;
  }
};

/// Inputs: x, optional region of interest, and either scales or sizes. An empty input counts as omitted.
struct Resize final : Op {
  enum class Mode { nearest, linear, cubic };
  enum class Rounding {
    round_prefer_floor,
    round_prefer_ceil,
    floor,
    ceil,
    ceil_where_shrinking,  ///< and floor elsewhere: the rule of opset 10
  };
  enum class Aspect { stretch, not_larger, not_smaller };
  enum class Coordinates {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_crop_and_resize,
    tf_half_pixel_for_nn,  ///< of opsets 11 and 12
  };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  InputUse input_use(size_t index) const override;

  /// Every axis of x, with no cropping. One of `scales` and `sizes` is given, with an item per resized axis.
  PerAxis<ResizeAxis> resolve(const Shape& shape, const TensorView& scales, const TensorView& sizes) const;
  /// Where an output falls along one axis, for nearest or linear sampling with no antialiasing or crop.
  struct Neighbours {
    int64_t low = 0, high = 0;
    double high_weight = 0;
  };
  Neighbours neighbours(const ResizeAxis& axis, int64_t position) const;
  /// The same for any mode: the weights of consecutive inputs, from `first` on.
  struct Weighting {
    int64_t first = 0;
    std::vector<double> weights;
  };
  Weighting weighting(const ResizeAxis& axis, int64_t position) const;
  /// The axes that the region, scales and sizes speak of.
  Axes resized_axes(size_t rank) const;

  Mode mode = Mode::nearest;
  Rounding rounding = Rounding::round_prefer_floor;
  Aspect aspect = Aspect::stretch;
  Coordinates coordinates = Coordinates::half_pixel;
  Axes axes;  ///< empty for all
  bool antialias = false, exclude_outside = false;
  float cubic_coefficient = -0.75F, extrapolation_value = 0;
};

}  // namespace plait
