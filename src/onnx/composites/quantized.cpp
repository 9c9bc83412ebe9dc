// The operators of the domain com.microsoft that onnxruntime's quantiser and optimiser write into 8-bit
// models. Each is spelled in ONNX's own quantised forms, so that the same rewrites take it to the integer
// kernels.
#include "onnx/composites/composites.hpp"
#include "onnx/composites/formula_builder.hpp"
#include "onnx/import/upgrade.hpp"
#include "ops/nn/pool.hpp"
#include "ops/quantized/unpack.hpp"

namespace plait::onnx {
namespace {

/// The input at `index`, whose scale and zero point follow it.
Value* dequantized(const NodeBuilder& node, size_t index, int64_t axis = 1) {
  return FormulaBuilder(node)("DequantizeLinear",
                              {node.input(index), node.input(index + 1), node.optional_input(index + 2)},
                              {{"axis", axis}});
}

/// By the scale at `index`, and the zero point after it. Without one, the type is the first input's.
Values quantized(const NodeBuilder& node, Value* real, size_t index) {
  Value* const zero = node.optional_input(index + 1);
  const auto type = static_cast<int64_t>((zero != nullptr ? zero : node.input(0))->fact.type);
  return {FormulaBuilder(node)("QuantizeLinear", {real, node.input(index), zero}, {{"output_dtype", type}})};
}

/// QLinearX is X between conversions, with X's attributes.
NodeBuilder without_prefix(NodeBuilder node, Values inputs) {
  node.op_type.remove_prefix(std::string_view("QLinear").size());
  node.inputs = std::move(inputs);
  return node;
}

template <size_t operands>
Values qlinear(NodeBuilder& node) {
  node.require_arity(2, 3 * operands + 2, 1);
  Values inputs;
  for (size_t i = 0; i < operands; ++i) inputs.push_back(dequantized(node, 3 * i));
  return quantized(node, without_prefix(node, inputs).emit()[0], 3 * operands);
}

Values qlinear_pool(NodeBuilder& node) {
  require<UnsupportedError>(!node.attributes.take_flag("channels_last"), "channels_last=1 is not supported");
  node.require_arity(2, 5, 1);
  NodeBuilder real = without_prefix(node, {dequantized(node, 0)});
  const Values pooled = upgrade(real);
  // Unlike AveragePool, onnxruntime's operator counts every cell of a window that hangs over the padding.
  const Pooling& pool = *pooled[0]->producer->op->as<Pooling>();
  if (pool.count_include_pad && pool.window.ceil_mode) amend<Pooling>(pooled).window.pads_overhang = true;
  return quantized(node, pooled[0], 3);
}

Values qlinear_softmax(NodeBuilder& node) {
  node.require_arity(2, 5, 1);
  const bool flattens = node.attributes.take_required<int64_t>("opset") < 13;
  const auto axis = node.attributes.take_or<int64_t>("axis", -1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x = dequantized(node, 0);
  if (!flattens || axis == -1) return quantized(node, make("Softmax", {x}, {{"axis", axis}}), 3);
  return quantized(
      node, make.reshape_like(make("Softmax", {make("Flatten", {x}, {{"axis", axis}})}), node.input(0)), 3);
}

Values qlinear_concat(NodeBuilder& node) {
  const size_t count = node.inputs.size();
  require(count >= 5 && count % 3 == 2, "it has {} inputs; expected 2, and 3 for each part", count);
  node.require_arity(count, count, 1);
  Values parts;
  for (size_t index = 2; index < count; index += 3) parts.push_back(dequantized(node, index));
  return quantized(node, without_prefix(node, parts).emit()[0], 0);
}

Values quantized_gemm(NodeBuilder& node) {
  enum Input : size_t { a, a_scale, b = 3, b_scale, c = 6, y_scale };
  node.require_arity(6, 9, 1);
  const FormulaBuilder make(node);
  const bool transposes_a = node.attributes.take_flag("transA"),
             transposes_b = node.attributes.take_flag("transB");
  const float alpha = node.attributes.take_or("alpha", 1.0F);
  node.require_no_attributes();
  Values inputs{dequantized(node, a), dequantized(node, b, transposes_b ? 0 : 1)};
  if (Value* bias = node.optional_input(c)) {
    Value* const unit = make("Mul", {node.input(a_scale), node.input(b_scale)});
    inputs.push_back(make("Mul", {make.cast(bias, DataType::float32), unit}));
  }
  Value* y = make("Gemm", inputs, {{"transA", int64_t{transposes_a}}, {"transB", int64_t{transposes_b}}});
  if (alpha != 1) y = make("Mul", {y, make.number(alpha)});
  return node.optional_input(y_scale) != nullptr ? quantized(node, y, y_scale) : Values{y};
}

/// `factors` are MatMulInteger's inputs.
Values scaled_product(const NodeBuilder& node, const Values& factors, Value* a_scale, Value* b_scale,
                      Value* bias) {
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const sums = make.cast(make("MatMulInteger", factors), DataType::float32);
  Value* const scale =
      make("Mul", {make.cast(a_scale, DataType::float32), make.cast(b_scale, DataType::float32)});
  return {make.sum(make.cast(make("Mul", {sums, scale}), b_scale->fact.type), bias)};
}

Values matmul_integer_to_float(NodeBuilder& node) {
  node.require_arity(4, 7, 1);
  return scaled_product(node, {node.input(0), node.input(1), node.optional_input(4), node.optional_input(5)},
                        node.input(2), node.input(3), node.optional_input(6));
}

Values dynamic_quantize_matmul(NodeBuilder& node) {
  node.require_arity(3, 5, 1);
  const Values a = FormulaBuilder(node).several(3, "DynamicQuantizeLinear", {node.input(0)});
  return scaled_product(node, {a[0], node.input(1), a[2], node.optional_input(3)}, a[1], node.input(2),
                        node.optional_input(4));
}

Values as_in_onnx(NodeBuilder& node) { return node.emit(); }

/// The operator has a kernel for bytes in blocks along the last axis. Any other table is a Gather of a
/// DequantizeLinear, which a rewrite keeps packed if it can.
Values gather_block_quantized(NodeBuilder& node) {
  enum Input : size_t { table, indices, scales, zeros };
  node.require_arity(3, 4, 1);
  Attributes attributes = node.attributes;
  const Fact& data = node.input(table)->fact;
  const auto bits = attributes.take_or<int64_t>("bits", 4),
             axis = attributes.take_or<int64_t>("quantize_axis", 1);
  const UnpackIntegers* unpack = unpacking_of(node.input(table));
  if (unpack == nullptr && (bits != 8 || data.type != DataType::uint8 || !data.ranked ||
                            resolve_axis(axis, data.rank()) + 1 == data.rank())) {
    const UnpackIntegers* points = unpacking_of(node.optional_input(zeros));
    require(points == nullptr, "the zero points must have the type of the table");
    return node.emit(microsoft_domain);
  }
  const int64_t block = take_count(attributes, "block_size", 128),
                gathered = attributes.take_or<int64_t>("gather_axis", 0);
  node.attributes = attributes;
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* points = node.optional_input(zeros);
  if (points == nullptr && unpack == nullptr)
    points = make("Expand", {make.number(128, DataType::uint8), make("Shape", {node.input(scales)})});
  Value* const real = make("DequantizeLinear", {node.input(table), node.input(scales), points},
                           {{"axis", axis}, {"block_size", block}});
  return {make("Gather", {real, node.input(indices)}, {{"axis", gathered}})};
}

constexpr Composite quantized_entries[] = {
    {"DequantizeLinear", as_in_onnx},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"GatherBlockQuantized", gather_block_quantized},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"QGemm", quantized_gemm},
    {"QLinearAdd", qlinear<2>},
    {"QLinearAveragePool", qlinear_pool},
    {"QLinearConcat", qlinear_concat},
    {"QLinearGlobalAveragePool", qlinear_pool},
    {"QLinearLeakyRelu", qlinear<1>},
    {"QLinearMul", qlinear<2>},
    {"QLinearSigmoid", qlinear<1>},
    {"QLinearSoftmax", qlinear_softmax},
    {"QuantizeLinear", as_in_onnx},
};

}  // namespace

extern constinit const CompositeTable quantized_composites{quantized_entries, microsoft_domain};

}  // namespace plait::onnx
