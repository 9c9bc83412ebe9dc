// Functions of tensors that broadcast against each other.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Two inputs. ONNX's variadic Sum, Mean, Max and Min become chains of these at load.
struct Binary final : Op {
  enum class Kind {
    add,
    sub,
    mul,
    div,
    pow,
    mod,
    fmod,
    max,
    min,
    prelu,
    equal,
    less,
    less_or_equal,
    greater,
    greater_or_equal,
    logical_and,
    logical_or,
    logical_xor,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    shift_left,
    shift_right,
  };

  explicit Binary(Kind function) : kind(function) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override;
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }

  Kind kind;
};

/// Inputs: condition, x, y.
struct Where final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::moves_elements; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }
};

}  // namespace plait
