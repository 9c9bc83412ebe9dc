// Matrix products and convolutions of 8-bit integers, less their zero points. Sums are exact, and wrap at 32
// bits. The QLinear forms then multiply each by x_scale * weight_scale / y_scale, all in float32, and
// quantise.
#pragma once

#include "ops/nn/conv.hpp"

namespace plait {

/// The inputs of MatMulInteger and ConvInteger. The zero points are optional.
struct IntegerInput {
  enum : size_t { x, weights, x_zero, weight_zero };
};

/// The inputs of QLinearMatMul and QLinearConv. Only the second has a bias, which is optional and int32.
struct QLinearInput {
  enum : size_t { x, x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, bias };
};

/// The left factor may have a zero point for each row, and the right one for each column.
struct MatMulInteger final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
};

/// The left factor may have a scale and a zero point for each row, and the right one for each column.
struct QLinearMatMul final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
};

/// The weights may have a zero point for each filter. Padding stands for zero, so it adds nothing.
struct ConvInteger final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  Conv conv;
};

/// The weights may have a scale and a zero point for each filter.
struct QLinearConv final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }

  Conv conv;
};

/// The shape under which a left factor's scale or zero point broadcasts with it: a list has one for each row.
Shape row_parameter_shape(const Shape& shape);

/// Throws Invalid unless a scale or zero point is a scalar, or has one element for each row of the left
/// factor.
void require_row_parameter(const Dims& parameter, const Dims& factor, std::string_view what);

}  // namespace plait
