// Normalisation layers, in inference mode, and softmax.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: x, scale, bias, mean, variance.
struct BatchNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis == 0 ? question.first_input_along(0) : AxisUse();
  }

  float epsilon = 1e-5F;
};

/// Inputs: x, scale, optional bias. Optional further outputs: mean, inverse standard deviation.
struct LayerNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts_before(axis); }

  int64_t axis = -1;  ///< the first of the axes that are normalised together
  float epsilon = 1e-5F;
  DataType statistics_type = DataType::float32;  ///< of the further outputs
};

/// Inputs: x, scale.
struct RmsNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts_before(axis); }

  int64_t axis = -1;  ///< the first of the axes that are normalised together
  float epsilon = 1e-5F;
};

/// Inputs: x [N, C, ...], scale [C], bias [C].
struct GroupNorm final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis == 0 ? question.first_input_along(0) : AxisUse();
  }

  int64_t groups = 0;  ///< 0 gives each channel its own: InstanceNormalization
  float epsilon = 1e-5F;
};

/// Along one axis.
struct Softmax final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis != resolve_axis(axis, question.output.rank()) ? question.broadcasts() : AxisUse();
  }

  int64_t axis = -1;
  bool logarithm = false;  ///< LogSoftmax
};

}  // namespace plait
