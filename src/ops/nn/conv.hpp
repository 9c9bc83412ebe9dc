// Convolution over any number of spatial axes.
#pragma once

#include "graph/op.hpp"
#include "ops/support/window.hpp"

namespace plait {

/// Inputs: x [N, C, ...], weights [M, C / groups, ...], optional bias [M].
struct Conv final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis == 0 ? question.first_input_along(0) : AxisUse();
  }

  Window window;
  int64_t groups = 1;
};

/// Inputs: x [N, C, ...], weights [C, M / groups, ...], optional bias [M].
struct ConvTranspose final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis == 0 ? question.first_input_along(0) : AxisUse();
  }

  /// The padding is what is cut from the full result; it is negative where `output_shape` asks for more.
  WindowAxis resolve(size_t spatial_axis, int64_t input_size, int64_t kernel_size) const;

  Window window;
  int64_t groups = 1;
  Shape output_padding, output_shape;  ///< one item per spatial axis, or empty
};

}  // namespace plait
