// The operators into which the CPU backend fuses quantised nodes.
#pragma once

#include "backends/common/fused.hpp"
#include "kernels/byte_arguments.hpp"
#include "ops/quantized/quantization.hpp"

namespace plait::cpu {

/// A function of each byte of its input, which stands for any chain of element-wise nodes.
struct ByteMap final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }
  bool has_reference_kernel() const override { return false; }

  /// This function of the other's result.
  ByteMap after(const ByteMap& first) const;

  kernels::ByteTable table{};
  DataType type = DataType::uint8;  ///< of the result
};

/// quantize(activation(dequantize(a) op dequantize(b))), whose floats never leave L1.
struct Requantize final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }
  bool has_reference_kernel() const override { return false; }

  /// What ByteSum computes.
  bool is_plain_sum() const { return op == kernels::Elementwise::Op::add && !activation.needs_pass(); }

  Quantization a, b, result;
  kernels::Elementwise::Op op = kernels::Elementwise::Op::add;
  kernels::Activation activation;
};

/// A product by constant 8-bit weights, and what follows it:
///
///     sums = core(x - x_zero, weights - weight_zeros) + offsets
///     real = activation(sums * (x_scale * scales / divisor) + bias + residual)
///
/// Its output is `real` quantised, if there is a `quantization`; or `real`, if there are `scales`; or `sums`.
/// Quantised, it may then go through a table, and have bytes of its own shape added.
struct IntegerFused final : Op {
  /// The factors and the residual use the same input positions as in the float32 product. All but the factors
  /// are optional.
  enum Input : size_t {
    x = Fused::x,
    weights = Fused::operand,
    residual = Fused::residual,
    x_scale,
    x_zero,
    added_bytes,
    input_count
  };

  explicit IntegerFused(Fused::Core core) : floats(std::move(core), "") {}
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  bool has_reference_kernel() const override { return false; }

  const Conv* conv() const { return std::get_if<Conv>(&floats.core); }
  /// The shape of the sums.
  Dims core_shape(std::span<const Fact* const> inputs) const;

  Fused floats;  ///< holds what both kinds of product have: the core, the activation and the label
  // These four have an element for each filter or column. All but `weight_zeros` may be empty.
  std::vector<int32_t> weight_zeros, offsets;
  std::vector<float> scales, bias;
  float divisor = 1;
  std::optional<Quantization> quantization;
  std::optional<ByteMap> map;
  std::optional<Requantize> sum;  ///< its `b` is `added_bytes`
  bool varies_by_row = false;     ///< x_scale or x_zero may not be a scalar
};

/// Runs before the fusion of float32 nodes, which would take the same neighbours.
void fuse_integers(Graph& graph, bool may_absorb);
/// Its part for the element-wise nodes between bytes and bytes. Products are fused already.
void fuse_between_bytes(Graph& graph);

}  // namespace plait::cpu
