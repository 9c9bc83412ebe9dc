// The CPU backend's kernels on 8-bit integers, and what their steps share.
#pragma once

#include "backends/cpu/integer_fused.hpp"
#include "backends/cpu/product.hpp"
#include "kernels/byte_arguments.hpp"

namespace plait::cpu {

// Each gives null for a node that is not of its family.
KernelPtr compile_integer_product(const Node& node, const Context& context);
KernelPtr compile_quantized(const Node& node, const Context& context);

inline kernels::Bytes bytes_in(const Frame& frame, const RowsAt& rows) {
  return {frame.at<uint8_t>(rows.address), rows.stride};
}

/// Scales and zero points that lie in a run's memory, as a step keeps them.
struct LevelsAt {
  kernels::Levels in(const Frame& frame) const {
    return {is_signed, frame.at(scales), frame.at<uint8_t>(zeros), scale_step, zero_step};
  }

  bool is_signed = false;
  Address scales, zeros;
  int64_t scale_step = 0, zero_step = 0;
};

/// A constant scale and zero point, as a step keeps them.
class FixedLevels {
 public:
  explicit FixedLevels(const Quantization& quantization = {})
      : scale_(quantization.scale),
        zero_(static_cast<uint8_t>(quantization.zero)),
        is_signed_(quantization.type == DataType::int8) {}
  /// The result points into this object.
  kernels::Levels levels() const { return {is_signed_, scale_ != 1 ? &scale_ : nullptr, &zero_}; }

 private:
  float scale_;
  uint8_t zero_;
  bool is_signed_;
};

/// The scales and zero points of a Requantize, as a step keeps them.
struct RequantizeLevels {
  explicit RequantizeLevels(const Requantize& op)
      : a(op.a), b(op.b), result(op.result), activation(op.activation) {}
  /// Without its operands. It points into this object.
  kernels::ByteSum sum() const {
    return {.a_levels = a.levels(),
            .b_levels = b.levels(),
            .out_levels = result.levels(),
            .activation = activation};
  }

  FixedLevels a, b, result;
  kernels::Activation activation;
};

}  // namespace plait::cpu
