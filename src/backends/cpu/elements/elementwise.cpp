#include "backends/cpu/elements/elementwise.hpp"

#include "backends/common/activations.hpp"
#include "backends/common/fused.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/elements.hpp"

namespace plait::cpu {
namespace {

/// The axis along which its elements lie closest, if any has more than one.
std::optional<size_t> innermost_axis(const Place& place) {
  const Order order = place.order();
  for (size_t i = order.size(); i-- > 0;) {
    if (place.shape[order[i]] > 1 && place.strides[order[i]] != 0) return order[i];
  }
  return std::nullopt;
}

/// Reading a large transposed operand element by element would miss the cache each time.
Place read_beside(Lowering& lowering, const Place& operand, const Place& out) {
  Place wide = operand.broadcast_to(out.shape);
  const std::optional<size_t> along = innermost_axis(out);
  if (!along || wide.strides[*along] == 0 || innermost_axis(wide) == along) return wide;
  for (size_t axis = 0; axis < wide.rank(); ++axis) {
    if (wide.strides[axis] == 0) wide.shape[axis] = 1;
  }
  return copied(lowering, wide, out.order()).broadcast_to(out.shape);
}

/// The result keeps the layout of the largest input; of equals, one that some kernel has chosen.
Place output_like(Lowering& lowering, const std::vector<Place>& inputs) {
  const Shape shape = lowering.output_shape();
  const auto order_of = [&](const Place& input) { return input.broadcast_to(shape).order(); };
  const Place leader = std::ranges::max(inputs, {}, [&](const Place& input) {
    return std::pair(input.size(), order_of(input) != row_major(shape.size()));
  });
  return lowering.output(0, order_of(leader), Spacing::rows);
}

/// The loop reads the node's first `count` inputs.
KernelPtr element_kernel(std::string_view name, ElementLoop loop, size_t count, bool may_throw = false) {
  return make_kernel([=, loop = std::move(loop)](Lowering& lowering) {
    std::vector<Place> inputs;
    inputs.reserve(count);
    for (size_t i = 0; i < count; ++i) inputs.push_back(lowering.input(i));
    emit_elements(lowering, {loop, inputs, output_like(lowering, inputs), may_throw}, name);
    return true;
  });
}

ElementLoop reference_loop(const Node& node) {
  std::array<DataType, 3> types{node.output()->fact.type};
  for (size_t i = 0; i < node.inputs.size(); ++i) types[i + 1] = node.input(i)->fact.type;
  return [op = node.op, types, inputs = node.inputs.size()](int64_t count, const void* const* in, void* out) {
    TensorView views[3] = {{types[0], {count}, out}};
    for (size_t i = 0; i < inputs; ++i) views[i + 1] = {types[i + 1], {count}, const_cast<void*>(in[i])};
    op->compute({{views + 1, inputs}, {views, 1}});
  };
}

KernelPtr compile_binary(const Node& node, const kernels::SimdTarget& simd, Binary::Kind kind) {
  using Kind = Binary::Kind;
  const Fact &a = node.input(0)->fact, &b = node.input(1)->fact;
  if (kind == Kind::pow && a.type == DataType::float32 && b.constant.size() == 1) {
    const auto exponent = read<double>(view_of(b.constant));
    if (ElementLoop loop = static_cast<float>(exponent) == exponent
                               ? power_loop(simd, static_cast<float>(exponent))
                               : nullptr)
      return element_kernel("elementwise", std::move(loop), 1);
  }
  const ElementLoop loop = a.type == b.type ? binary_loop(simd, kind, a.type) : nullptr;
  const bool divides = kind == Kind::div || kind == Kind::mod || kind == Kind::fmod || kind == Kind::pow;
  return element_kernel("elementwise", loop ? loop : reference_loop(node), 2,
                        divides && !is_floating(a.type));
}

KernelPtr compile_clip(DataType type) {
  if (!bound_loop(type, false)) return nullptr;
  return make_kernel([type](Lowering& lowering) {
    Place x = lowering.input(0);
    for (const size_t side : {1, 2}) {
      if (!lowering.has(side)) continue;
      x = mapped(lowering, bound_loop(type, side == 2), {x, lowering.input(side).reshaped({}).value()});
    }
    lowering.alias(0, x);
    return true;
  });
}

}  // namespace

void emit_elements(Lowering& lowering, ElementStep step, std::string_view kernel) {
  if (step.out.size() == 0) return;
  for (Place& in : step.in) in = read_beside(lowering, in, step.out);
  lowering.emit(kernel, std::move(step));
}

Place mapped(Lowering& lowering, ElementLoop loop, std::vector<Place> in, DataType type) {
  const Place out =
      lowering.temporary(type != DataType::undefined ? type : in[0].type, in[0].shape, in[0].order());
  emit_elements(lowering, {std::move(loop), std::move(in), out});
  return out;
}

Place scalar(Lowering& lowering, DataType type, double value) {
  const Tensor tensor(type, Shape());
  write(view_of(tensor), 0, value);
  return lowering.constant(tensor);
}

KernelPtr compile_elementwise(const Node& node, const Context& context) {
  using Arithmetic = kernels::Elementwise::Op;
  const kernels::SimdTarget& simd = *context.machine.simd;
  const DataType result = node.output()->fact.type;
  if (const Fused* fused = fused_with<Arithmetic>(node)) {
    const auto op = std::get<Arithmetic>(fused->core);
    return element_kernel("elementwise", arithmetic_loop(simd, op, fused->activation),
                          op == Arithmetic::multiply_add ? 3 : 2);
  }
  if (const auto activation = computes_in_float(node) ? as_activation(node) : std::nullopt)
    return element_kernel("activation", activation_loop(simd, *activation), 1);
  if (const auto* unary = node.op->as<Unary>()) {
    const ElementLoop loop = unary_loop(simd, *unary, node.input(0)->fact.type);
    return element_kernel("activation", loop ? loop : reference_loop(node), 1);
  }
  if (node.op->as<Cast>() != nullptr) {
    const ElementLoop loop = cast_loop(simd, node.input(0)->fact.type, result);
    return element_kernel("cast", loop ? loop : reference_loop(node), 1);
  }
  if (const auto* binary = node.op->as<Binary>()) return compile_binary(node, simd, binary->kind);
  if (node.op->as<Where>() != nullptr) return element_kernel("select", select_loop(result), 3);
  return node.op->as<Clip>() != nullptr ? compile_clip(result) : nullptr;
}

}  // namespace plait::cpu
