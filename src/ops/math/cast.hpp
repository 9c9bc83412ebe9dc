// Conversion between element types.
#pragma once

#include "graph/graph.hpp"
#include "ops/support/attributes.hpp"
#include "tensor/narrow.hpp"

namespace plait {

constexpr bool is_half(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }

struct Cast final : Op {
  explicit Cast(DataType type) : to(type) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }

  DataType to;
  NarrowRounding rounding;
};

/// An attribute that names an element type, or `fallback` if it is missing. Throws UnsupportedError for a
/// type that plait cannot hold.
DataType take_type(Attributes& attributes, std::string_view name, DataType fallback = DataType::undefined);

/// If the value is a constant matrix of float16 or bfloat16 that a Cast widens to float32: that constant.
Value* narrow_matrix_behind(const Value* value);

struct BitCast final : Op {
  explicit BitCast(DataType type) : to(type) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  DataType to;
};

}  // namespace plait
