// A product of dequantised factors is a product of integers, scaled. That sum is exact where float32's is
// rounded, so a result that lies at a tie may be quantised to the neighbouring level.
#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/matmul.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/quantized/integer_product.hpp"
#include "ops/quantized/quantization.hpp"
#include "ops/quantized/quantize.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// A Conv, MatMul or Gemm of a dequantised tensor and dequantised constant weights.
struct Product {
  const Node *x, *weights;    // the two DequantizeLinear
  std::vector<float> scales;  // of the sums, for each filter or column
  int64_t headroom;           // how far every sum stays below int32's limit
};

/// Without a product, `refusal` says why a node with quantised weights is none.
struct Recognition {
  std::optional<Product> product;
  std::string_view refusal;
};

Recognition recognise(const Node& node) {
  const auto decline = [](std::string_view reason) { return Recognition{.refusal = reason}; };
  const auto x = dequantized_from(node.input(0));
  const Node* weights = node.input(1)->producer;
  if (weights == nullptr || weights->op->as<DequantizeLinear>() == nullptr || !converts_bytes(*weights))
    return {};
  if (!x) return decline("its input is not dequantised from 8 bits with one constant scale and zero point");
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  const Tensor& elements = weights->input(0)->fact.constant;
  if (!std::all_of(weights->inputs.begin(), weights->inputs.end(), is_known) || elements.size() == 0)
    return decline("its right factor is not constant");

  const auto* gemm = node.op->as<Gemm>();
  const bool is_conv = node.op->as<Conv>() != nullptr;
  const size_t rank = elements.shape().size(),
               axis = is_conv || (gemm != nullptr && gemm->transpose_b) ? 0 : 1;
  if (is_conv ? rank < 3 : rank != 2) return decline("its weights are not one matrix or a set of filters");
  if (weights->input(1)->fact.constant.size() != 1 &&
      resolve_axis(weights->op->as<DequantizeLinear>()->granularity.axis, rank) != axis)
    return decline("the weights' scales vary along the sum, so they cannot be taken out of it");

  const int64_t columns = elements.shape()[axis], depth = static_cast<int64_t>(elements.size()) / columns;
  Product product{node.input(0)->producer, weights, spread_constant<float>(weights->input(1), columns),
                  INT32_MAX - depth * 255 * 255};
  if (product.headroom < 0) return decline("its sums could overflow 32 bits");
  if (!std::ranges::all_of(product.scales, is_ordinary_scale))
    return decline("a scale of the weights is not an ordinary positive number");
  for (float& scale : product.scales) scale *= x->scale;
  return {product};
}

/// The int32 constant behind a bias, if it is in the units of the sums and cannot make one overflow.
Value* integer_bias(const Value* bias, const Product& product) {
  const Node* node = bias->producer;
  const auto* dequantize = node != nullptr ? node->op->as<DequantizeLinear>() : nullptr;
  if (dequantize == nullptr || dequantize->granularity.block_size != 0 ||
      node->input(0)->fact.type != DataType::int32)
    return nullptr;
  const size_t count = product.scales.size();
  for (const Value* input : node->inputs) {
    if (input != nullptr && !input->is_constant()) return nullptr;
  }
  if (node->input(0)->fact.rank() != 1 || node->input(0)->fact.constant.size() != count) return nullptr;
  const auto values = spread_constant<int32_t>(node->input(0), count),
             zeros = spread_constant<int32_t>(node->input(2), count);
  const auto scales = spread_constant<float>(node->input(1), count);
  for (size_t i = 0; i < count; ++i) {
    // A quantiser may have multiplied the two scales in double.
    const bool same_units = std::abs(scales[i] - product.scales[i]) <= 2.5e-7F * product.scales[i];
    if (!same_units || zeros[i] != 0 || std::abs(int64_t{values[i]}) > product.headroom) return nullptr;
  }
  return node->input(0);
}

/// The QLinear operators take no omitted one.
Value* zero_point(Edit& edit, const Node& node, const Value* integers) {
  if (node.input(2) != nullptr) return node.input(2);
  return edit.constant(integers->fact.type == DataType::int8 ? scalar_tensor(int8_t{0})
                                                             : scalar_tensor(uint8_t{0}));
}

}  // namespace

Rewrites multiply_as_qlinear() {
  const Pattern real = either({op<Conv>(), op<MatMul>()});
  const auto replace = [](Edit& edit) -> Value* {
    const Node& node = *edit.root().input(0)->producer;
    const auto product = quantization_of(edit.root()) ? recognise(node).product : std::nullopt;
    if (!product) return nullptr;  // multiply_integers says why, for the product itself
    Value* bias = node.input(2) != nullptr ? integer_bias(node.input(2), *product) : nullptr;
    if (node.input(2) != nullptr && bias == nullptr) return nullptr;

    std::vector<Value*> inputs;
    for (const Node* factor : {product->x, product->weights})
      inputs.insert(inputs.end(),
                    {factor->input(0), factor->input(1), zero_point(edit, *factor, factor->input(0))});
    inputs.insert(inputs.end(), {edit.root().input(1), zero_point(edit, edit.root(), edit.root().output())});
    const auto* conv = node.op->as<Conv>();
    if (conv == nullptr) return edit.add(QLinearMatMul(), inputs);
    if (bias != nullptr) inputs.push_back(bias);
    QLinearConv qlinear;
    qlinear.conv = *conv;
    return edit.add(qlinear, inputs);
  };
  return {{"quantised product", op<QuantizeLinear>({real}), replace}};
}

Rewrites multiply_integers() {
  const auto replace = [](Edit& edit) -> Value* {
    const Node& node = edit.root();
    const auto* gemm = node.op->as<Gemm>();
    const auto [product, refusal] = recognise(node);
    if (!product) return refusal.empty() ? nullptr : edit.decline("{}", refusal);
    if (gemm != nullptr && (gemm->transpose_a || gemm->alpha != 1 || gemm->beta != 1))
      return edit.decline("it has transA, or an alpha or beta other than 1");
    std::vector<Value*> inputs{product->x->input(0), product->weights->input(0), product->x->input(2),
                               product->weights->input(2)};
    Value *sums = nullptr, *scales = edit.constant(list_tensor(product->scales)), *bias = node.input(2);
    if (const auto* conv = node.op->as<Conv>()) {
      std::vector<int64_t> by_channel(inputs[IntegerInput::weights]->fact.rank() - 1, 1);
      by_channel[0] = std::ssize(product->scales);
      Value* shape = edit.constant(list_tensor(by_channel));
      scales = edit.add(Reshape(Reshape::Kind::reshape), {scales, shape});
      if (bias != nullptr) bias = edit.add(Reshape(Reshape::Kind::reshape), {bias, shape});
      ConvInteger integer;
      integer.conv = *conv;
      sums = edit.add(integer, inputs);
    } else {
      if (gemm != nullptr && gemm->transpose_b)
        inputs[IntegerInput::weights] = edit.add(Transpose(), {inputs[IntegerInput::weights]});
      sums = edit.add(MatMulInteger(), inputs);
    }
    Value* result = edit.add(Binary(Binary::Kind::mul), {edit.add(Cast(DataType::float32), {sums}), scales});
    return bias != nullptr ? edit.add(Binary(Binary::Kind::add), {result, bias}) : result;
  };
  return {{"integer product", either({op<Conv>(), op<MatMul>(), op<Gemm>()}), replace}};
}

}  // namespace plait::passes
