// The operator that the built-in backends fuse into: a core with the cheap work before and after it, done
// while values are in registers.
#pragma once

#include <string>
#include <variant>

#include "graph/graph.hpp"
#include "kernels/float_arguments.hpp"
#include "ops/nn/conv.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait {

/// activation(core(input_activation(x * input_scale + input_shift), operand, addend) + residual), where
/// whatever is omitted is left out, and everything broadcasts as the operators that it stands for would.
struct Fused final : Op {
  enum Input : size_t {
    x,
    operand,
    addend,
    residual,
    input_scale,
    input_shift,
    operand_scales,
    operand_zeros,
    input_count
  };

  /// x times a constant matrix, plus a constant bias for each column.
  struct Dense {
    bool transposed = false;
    /// The matrix is quantised as this says, with `operand_scales` and any `operand_zeros`.
    std::optional<MatMulBlocks> quantized;
  };
  /// For convolutions and Dense, `operand` is the constant weights and `addend` the constant bias.
  /// Dense gets a float16 or bfloat16 matrix if the graph was optimised with NarrowMatrices::keep.
  using Core = std::variant<Conv, ConvTranspose, Dense, kernels::Elementwise::Op>;

  Fused(Core center, std::string_view name) : core(std::move(center)), label(name) {}
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  /// `plait check` compares it with the reference kernels of the nodes that it replaced.
  bool has_reference_kernel() const override { return false; }

  Core core;
  kernels::Activation input_activation, activation;
  std::string label;  ///< such as "Conv+Add+Relu"
};

/// The node's operator if it is a Fused with such a core.
template <class Core>
const Fused* fused_with(const Node& node) {
  const Fused* fused = node.op->as<Fused>();
  return fused != nullptr && std::holds_alternative<Core>(fused->core) ? fused : nullptr;
}

/// The shape of the core's result, before the residual broadcasts with it.
Fact core_fact(const Fused& op, std::span<const Fact* const> inputs);

}  // namespace plait
