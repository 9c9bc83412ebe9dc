#include "ops/quantized/quantization.hpp"

#include "ops/quantized/quantize.hpp"
#include "ops/support/elements.hpp"

namespace plait {

bool converts_bytes(const Node& node) {
  const auto* quantize = node.op->as<QuantizeLinear>();
  const auto* dequantize = node.op->as<DequantizeLinear>();
  if (quantize == nullptr && dequantize == nullptr) return false;
  DataType real = node.input(0)->fact.type, integer = node.output()->fact.type;
  if (dequantize != nullptr) {
    std::swap(real, integer);
  } else if (quantize->precision != DataType::undefined && quantize->precision != DataType::float32) {
    return false;
  }
  return real == DataType::float32 && is_8_bit_integer(integer) &&
         node.input(1)->fact.type == DataType::float32 &&
         (quantize != nullptr ? quantize->granularity : dequantize->granularity).block_size == 0;
}

std::optional<Quantization> quantization_of(const Node& node) {
  if (!converts_bytes(node)) return std::nullopt;
  const auto scale = node.input(1)->fact.known_float();
  const Value* zero = node.input(2);
  if (!scale || !is_ordinary_scale(*scale) ||
      (zero != nullptr && (!zero->is_constant() || zero->fact.constant.size() != 1)))
    return std::nullopt;
  const Value* integers = node.op->as<QuantizeLinear>() != nullptr ? node.output() : node.input(0);
  return Quantization{integers->fact.type, *scale, spread_constant<int32_t>(zero, 1)[0]};
}

std::optional<Quantization> dequantized_from(const Value* value) {
  const Node* node = value->producer;
  return node != nullptr && node->op->as<DequantizeLinear>() != nullptr ? quantization_of(*node)
                                                                        : std::nullopt;
}

template <class T>
std::vector<T> spread_constant(const Value* value, size_t count) {
  std::vector<T> elements(count);
  if (value == nullptr) return elements;
  const TensorView view = view_of(value->fact.constant);
  size_t next = 0;
  for_each_value<double>(view, {0, view.size() == 1 ? 0 : 1, static_cast<int64_t>(count)},
                         [&](double element) { elements[next++] = static_cast<T>(element); });
  return elements;
}

template std::vector<float> spread_constant(const Value*, size_t);
template std::vector<int32_t> spread_constant(const Value*, size_t);

}  // namespace plait
