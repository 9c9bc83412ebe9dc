// Operators that make a tensor from a shape or a few numbers.
#pragma once

#include <limits>

#include "graph/op.hpp"

namespace plait {

/// ONNX's Shape: the sizes of the axes from `start` up to `end`.
struct ShapeOf final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::shape_only; }

  int64_t start = 0, end = std::numeric_limits<int64_t>::max();
};

/// ONNX's Size: the number of elements.
struct SizeOf final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::shape_only; }
};

struct ConstantOfShape final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::decides_shape; }

  Tensor value;  ///< one element, or null for a float32 zero
};

/// Inputs: start, limit, delta.
struct Range final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::decides_shape; }
};

}  // namespace plait
