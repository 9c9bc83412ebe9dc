#include "backends/cpu/integer_fused.hpp"

#include "ops/quantized/integer_product.hpp"
#include "ops/support/rules.hpp"

namespace plait::cpu {

Dims IntegerFused::core_shape(std::span<const Fact* const> inputs) const {
  const Fact* factors[Fused::input_count] = {inputs[x], inputs[weights]};
  return core_fact(floats, factors).shape;
}

std::string_view IntegerFused::name() const { return floats.label; }

void IntegerFused::infer_types(const Inference& node) const {
  node.output().type = sum              ? sum->result.type
                       : map            ? map->type
                       : quantization   ? quantization->type
                       : scales.empty() ? DataType::int32
                                        : DataType::float32;
}

void IntegerFused::infer_shapes(const Inference& node) const {
  const Dims shape = core_shape(node.inputs);
  node.output().set_shape(node.has(residual) ? broadcast(shape, node.input(residual).shape) : shape);
  for (const size_t index : {x_scale, x_zero}) {
    if (!node.has(index)) continue;
    const std::string_view what = index == x_scale ? "the scale" : "the zero point";
    if (conv() != nullptr) {
      require_scalar(node.input(index), fmt::format("{} of the input", what));
    } else if (varies_by_row) {
      require_row_parameter(node.input(index).shape, node.input(x).shape, fmt::format("{} of A", what));
    }
  }
}

AxisUse IntegerFused::axis_use(const AxisQuestion& question) const {
  if (question.index == x_scale || question.index == x_zero)
    return varies_by_row ? AxisUse() : AxisUse::shared();
  if (question.index != added_bytes) return floats.axis_use(question);
  return floats.axis_use(question).kind != AxisUse::Kind::unknown ? question.broadcasts() : AxisUse();
}

void IntegerFused::compute(const Arguments& /*node*/) const {
  fail<Error>("{} runs only on the CPU backend's kernels", name());
}

std::string_view ByteMap::name() const { return "ByteMap"; }

void ByteMap::infer_types(const Inference& node) const { node.output().type = type; }

void ByteMap::infer_shapes(const Inference& node) const { node.output().set_shape(node.input(0).shape); }

void ByteMap::compute(const Arguments& /*node*/) const {
  fail<Error>("{} runs only on the CPU backend's kernels", name());
}

ByteMap ByteMap::after(const ByteMap& first) const {
  ByteMap both = *this;
  for (size_t i = 0; i < table.size(); ++i) both.table[i] = table[first.table[i]];
  return both;
}

std::string_view Requantize::name() const { return "Requantize"; }

void Requantize::infer_types(const Inference& node) const { node.output().type = result.type; }

void Requantize::infer_shapes(const Inference& node) const {
  node.output().set_shape(broadcast(node.input(0).shape, node.input(1).shape));
}

void Requantize::compute(const Arguments& /*node*/) const {
  fail<Error>("{} runs only on the CPU backend's kernels", name());
}

}  // namespace plait::cpu
