// Conversions between real numbers and the integers that stand for them: real = (integer - zero) * scale.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Which elements share a scale and a zero point. If there is only one scale, all do. Otherwise there is one
/// for each index along `axis`, or, with a block size, for each run of that many elements along it.
struct Granularity {
  AxisUse axis_use(const AxisQuestion& question) const {
    const bool has_one_scale = product(question.inputs[1]->shape).is(1);
    const auto rank = static_cast<int64_t>(question.output.rank()),
               asked = static_cast<int64_t>(question.axis);
    const bool varies = !has_one_scale && (axis == asked || axis == asked - rank);
    return block_size == 0 && !varies ? question.first_input_along(question.axis) : AxisUse();
  }

  int64_t axis = 1;
  int64_t block_size = 0;
};

/// Inputs: x, scale, optional zero point. Ties round to even, and NaN gives the type's lowest value.
struct QuantizeLinear final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return granularity.axis_use(question); }

  Granularity granularity;
  DataType output_type = DataType::undefined;  ///< if undefined, the zero point's, or else uint8
  DataType precision = DataType::undefined;    ///< of the division; if undefined, the scale's
  bool saturates = true;                       ///< as in NarrowRounding
};

/// Inputs: x, scale, optional zero point.
struct DequantizeLinear final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return granularity.axis_use(question); }

  Granularity granularity;
  DataType output_type = DataType::undefined;  ///< if undefined, the scale's
};

/// Outputs: uint8 values, their scale and their zero point. The range is that of the whole tensor, NaN aside,
/// so the samples of a batch affect each other.
struct DynamicQuantizeLinear final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
};

constexpr bool is_8_bit_integer(DataType type) { return type == DataType::uint8 || type == DataType::int8; }

/// The integer of a type of at most 16 bits that stands for a value which is divided by its scale already.
int64_t nearest_level(double quotient, int64_t zero_point, DataType type);

}  // namespace plait
