#include "backends/common/fused.hpp"

#include "ops/support/rules.hpp"

namespace plait {

Fact core_fact(const Fused& op, std::span<const Fact* const> inputs) {
  Fact x{.type = DataType::float32, .ranked = true, .shape = inputs[Fused::x]->shape};
  if (inputs[Fused::input_scale] != nullptr) x.shape = broadcast(x.shape, inputs[Fused::input_scale]->shape);
  const Fact& operand = *inputs[Fused::operand];

  const Op* conv = std::get_if<Conv>(&op.core);
  if (conv == nullptr) conv = std::get_if<ConvTranspose>(&op.core);
  if (conv != nullptr) {
    const Fact* conv_inputs[] = {&x, &operand, inputs[Fused::addend]};
    Fact result{.type = DataType::float32};
    conv->infer_shapes({conv_inputs, {&result, 1}});
    return result;
  }
  if (const auto* dense = std::get_if<Fused::Dense>(&op.core)) {
    const Dim depth = dense->quantized ? dense->quantized->depth : operand.shape[dense->transposed ? 1 : 0];
    require(x.rank() > 0 && may_equal(x.shape.back(), depth),
            "cannot multiply {} by a matrix of {} rows: the inner sizes differ", x.shape, depth);
    x.shape.back() = dense->quantized ? dense->quantized->columns : operand.shape[dense->transposed ? 0 : 1];
    return x;
  }
  if (std::get<kernels::Elementwise::Op>(op.core) == kernels::Elementwise::Op::prelu) {
    require_broadcasts_to(operand.shape, x.shape, "the slope");
  }
  x.shape = broadcast(x.shape, operand.shape);
  return x;
}

std::string_view Fused::name() const { return label; }

void Fused::infer_types(const Inference& node) const { node.output().type = DataType::float32; }

void Fused::infer_shapes(const Inference& node) const {
  node.output() = core_fact(*this, node.inputs);
  if (node.has(residual)) node.output().shape = broadcast(node.output().shape, node.input(residual).shape);
}

AxisUse Fused::axis_use(const AxisQuestion& question) const {
  if (std::holds_alternative<kernels::Elementwise::Op>(core)) return question.broadcasts();
  // A residual of a higher rank would put other axes in front of a convolution's batch.
  const size_t rank = question.output.rank();
  const bool is_apart = std::holds_alternative<Dense>(core)
                            ? question.axis + 1 < rank
                            : question.axis == 0 && rank == question.inputs[operand]->rank();
  if (!is_apart) return {};
  const bool is_weight =
      question.index == operand || question.index == addend || question.index >= operand_scales;
  return is_weight ? AxisUse::shared() : question.broadcasts();
}

void Fused::compute(const Arguments& /*node*/) const {
  fail<Error>("{} runs only on a backend's kernels", label);
}

}  // namespace plait
