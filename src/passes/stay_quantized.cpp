// Operators that only move or pick elements do so on the 8-bit integers, and not on what those stand for.
// None of these rewrites changes a value.
#include <cmath>

#include "graph/constants.hpp"
#include "graph/replace.hpp"
#include "ops/math/binary.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/pool.hpp"
#include "ops/quantized/quantization.hpp"
#include "ops/quantized/quantize.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

std::vector<Value*> with_first_input(const Node& node, Value* value) {
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = value;
  return inputs;
}

/// Another node like this one.
Value* repeat(Edit& edit, const Node& node, Value* first_input) {
  return edit.add_node(node.op, with_first_input(node, first_input));
}

bool picks_elements(const Op& op) {
  const auto* pool = op.as<Pooling>();
  return op.as<Reshape>() != nullptr || op.as<Transpose>() != nullptr || op.as<Slice>() != nullptr ||
         op.as<Gather>() != nullptr || (pool != nullptr && pool->kind == Pooling::Kind::max);
}

/// Q(DQ(x)) and Q(pick(DQ(x))), where both have the same scale and zero point.
Rewrite cancel_round_trip() {
  const Pattern x = any(), real = op<DequantizeLinear>({x}), picked = operation(picks_elements, {real});
  const auto replace = [=](Edit& edit) -> Value* {
    const auto quantization = quantization_of(edit.root());
    if (!quantization || quantization != dequantized_from(edit[real]))
      return edit[picked] != nullptr ? edit.decline("its input and result differ in scale or zero point")
                                     : nullptr;
    if (edit[picked] == nullptr) return edit[x];
    return edit[picked]->only_reader() != nullptr ? repeat(edit, edit.node(picked), edit[x]) : nullptr;
  };
  return {"quantisation round trip", op<QuantizeLinear>({either({real, picked})}), replace, true};
}

/// Each part is brought to the result's scale by itself, which for most is nothing to do.
Rewrite concatenate_integers() {
  const Pattern joined = op<Concat>();
  const auto replace = [=](Edit& edit) -> Value* {
    std::vector<Value*> parts = edit.node(joined).inputs;
    const auto is_dequantized = [](const Value* part) { return dequantized_from(part).has_value(); };
    if (!quantization_of(edit.root()) || !std::all_of(parts.begin(), parts.end(), is_dequantized))
      return nullptr;
    for (Value*& part : parts) part = repeat(edit, edit.root(), part);
    return edit.add_node(edit.node(joined).op, parts);
  };
  return {"quantised concat", op<QuantizeLinear>({joined}), replace};
}

/// A Relu or Clip that cuts off no more than the quantisation's own range does.
Rewrite drop_idle_clamp() {
  const Pattern x = any(), clamped = either({op<Unary>(Unary::Kind::relu, {x}), op<Clip>({x})});
  const auto replace = [=](Edit& edit) -> Value* {
    const auto quantization = quantization_of(edit.root());
    const Node& clamp = *edit.root().input(0)->producer;
    const auto bound = [&](size_t input, float absent) {
      return clamp.input(input) != nullptr ? clamp.input(input)->fact.known_float() : absent;
    };
    const auto low = bound(1, clamp.op->as<Clip>() != nullptr ? -INFINITY : 0), high = bound(2, INFINITY);
    if (!quantization || !low || !high || std::isnan(*low)) return nullptr;
    const auto level = [&](float real) {
      return nearest_level(real / quantization->scale, quantization->zero, quantization->type);
    };
    if (level(*low) != level(-INFINITY) || level(*high) != level(INFINITY)) return nullptr;
    return repeat(edit, edit.root(), edit[x]);
  };
  return {"clamp before quantisation", op<QuantizeLinear>({clamped}), replace};
}

/// True if all its inputs are constants, and the first is 8-bit.
bool dequantizes_weights(const Node& node) {
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  return converts_bytes(node) && std::all_of(node.inputs.begin(), node.inputs.end(), is_known);
}

bool has_one_scale(const Node& node) { return node.input(1)->fact.constant.size() == 1; }

/// The transpose then folds, and the product that follows sees quantised weights.
Rewrite transpose_weights() {
  const Pattern weights = any(), real = op<DequantizeLinear>({weights});
  const auto replace = [=](Edit& edit) -> Value* {
    const Node& node = edit.node(real);
    if (!dequantizes_weights(node)) return nullptr;
    DequantizeLinear dequantize = edit.op<DequantizeLinear>(real);
    if (!has_one_scale(node)) {
      const Axes order = edit.root().op->as<Transpose>()->permutation(edit[weights]->fact.rank());
      const auto axis = static_cast<int64_t>(resolve_axis(dequantize.granularity.axis, order.size()));
      dequantize.granularity.axis = std::find(order.begin(), order.end(), axis) - order.begin();
    }
    return edit.add(dequantize, with_first_input(node, repeat(edit, edit.root(), edit[weights])));
  };
  return {"transposed quantised weights", op<Transpose>({real}), replace, true};
}

/// A table of embeddings stays a quarter of the size.
Rewrite gather_from_quantized_table() {
  const Pattern table = any(), real = op<DequantizeLinear>({table});
  const auto replace = [=](Edit& edit) -> Value* {
    const Node &node = edit.node(real), &gather = edit.root();
    if (!dequantizes_weights(node)) return nullptr;
    Value* rows = repeat(edit, gather, edit[table]);
    if (has_one_scale(node)) return repeat(edit, node, rows);

    DequantizeLinear dequantize = edit.op<DequantizeLinear>(real);
    const size_t rank = edit[table]->fact.rank(), axis = resolve_axis(dequantize.granularity.axis, rank);
    if (const size_t gathered = resolve_axis(gather.op->as<Gather>()->axis, rank); gathered != axis) {
      dequantize.granularity.axis =
          static_cast<int64_t>(axis) - static_cast<int64_t>(axis > gathered ? rank : 0);
      return edit.add(dequantize, with_first_input(node, rows));
    }
    // Each row has a scale and a zero point of its own, which are gathered with it.
    Shape shape(rank, 1);
    shape[axis] = edit[table]->fact.shape[axis].value();
    const auto gather_parameter = [&](const Value* parameter) {
      const Tensor column(DataType::float32, shape);
      const std::vector<float> elements = spread_constant<float>(parameter, column.size());
      std::copy(elements.begin(), elements.end(), column.values<float>().begin());
      return repeat(edit, gather, edit.constant(column));
    };
    rows = edit.add(dequantize, {rows, edit.constant(scalar_tensor(1.0F))});
    if (node.input(2) != nullptr)
      rows = edit.add(Binary(Binary::Kind::sub), {rows, gather_parameter(node.input(2))});
    return edit.add(Binary(Binary::Kind::mul), {rows, gather_parameter(node.input(1))});
  };
  return {"quantised table", op<Gather>({real}), replace, true};
}

}  // namespace

bool split_integers(Graph& graph, Node& node) {
  const auto is_quantized = [](const Value* part) {
    return std::ranges::any_of(part->readers,
                               [](const Node* reader) { return quantization_of(*reader).has_value(); });
  };
  if (node.op->as<Split>() == nullptr || !dequantized_from(node.input(0)) ||
      std::ranges::none_of(node.outputs, is_quantized))
    return false;
  const Node* dequantize = node.input(0)->producer;
  Node* const split = graph.add_node(node.op, with_first_input(node, dequantize->input(0)),
                                     node.outputs.size(), node.name, &node);
  split->attributes = node.attributes;
  std::vector<Value*> parts = split->outputs;
  for (Value*& part : parts) {
    Node* const own =
        graph.add_node(dequantize->op, with_first_input(*dequantize, part), 1, dequantize->name, &node);
    own->attributes = dequantize->attributes;
    part = own->output();
  }
  replace_node(graph, node, {.results = parts, .heir = split});
  return true;
}

Rewrites stay_quantized() {
  return {cancel_round_trip(), concatenate_integers(), drop_idle_clamp(), transpose_weights(),
          gather_from_quantized_table()};
}

}  // namespace plait::passes
