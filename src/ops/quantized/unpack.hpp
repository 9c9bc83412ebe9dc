// An initializer of 2- or 4-bit integers. The graph holds the file's
// bytes and this operator, which gives each integer a byte. Rewrites look through it to keep weights packed.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// Input: bytes that hold several integers each, the first in the lowest bits, with no padding between rows.
struct UnpackIntegers final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  DataType type = DataType::uint4;  ///< in the file
  int bits = 4;
  bool is_signed = false;
  Shape shape;
};

/// The operator that computes `value`, if it is this one. `value` may be null.
inline const UnpackIntegers* unpacking_of(const Value* value) {
  return value != nullptr && value->producer != nullptr ? value->producer->op->as<UnpackIntegers>() : nullptr;
}

}  // namespace plait
