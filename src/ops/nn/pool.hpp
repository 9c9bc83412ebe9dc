// Pooling over any number of spatial axes. A NaN in a window makes its result NaN.
#pragma once

#include "graph/op.hpp"
#include "ops/support/window.hpp"

namespace plait {

/// MaxPool may have a second output, the indices.
struct Pooling final : Op {
  enum class Kind { max, average, lp };
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis < 2 ? question.first_input_along(question.axis) : AxisUse();
  }

  Kind kind = Kind::max;
  bool global = false;  ///< the window is the whole image
  Window window;
  bool count_include_pad = false;
  bool column_major_indices = false;
  int64_t p = 2;
};

}  // namespace plait
