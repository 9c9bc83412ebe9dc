#include "backends/cpu/elementwise.hpp"

#include "backends/common/activations.hpp"
#include "backends/common/fused.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {
namespace {

using kernels::Block;
using kernels::Elementwise;

/// The loops over two operands and an output, in the output's order. The innermost must step by 1 or 0.
struct Loops {
  Loops(const Place& a, const Place& b, const Place& out) {
    const Strides a_strides = broadcast_strides(a.shape, a.strides, out.shape);
    const Strides b_strides = broadcast_strides(b.shape, b.strides, out.shape);
    for (const int64_t axis : out.order())
      planes.add(out.shape[axis], {a_strides[axis], b_strides[axis], out.strides[axis]});
    // The output has gaps between single elements only as one channel of a Concat.
    if (!planes.loops().empty() && planes.loops().back().strides[2] == 1) columns = planes.take_innermost();
    rows = planes.take_innermost();
  }

  bool can_read(size_t operand) const {
    return columns.strides[operand] == 0 || columns.strides[operand] == 1;
  }

  /// Calls `body(extent, offsets)` for each block.
  template <class Body>
  void run(const Parallel& parallel, const Body& body) const {
    kernels::for_blocks(parallel, planes.count(), {rows.count, columns.count}, 1, [&](const Block& block) {
      auto offsets = planes.offsets(block.plane);
      for (size_t i = 0; i < offsets.size(); ++i)
        offsets[i] += block.row * rows.strides[i] + block.column * columns.strides[i];
      body(block.extent, offsets);
    });
  }

  kernels::LoopNest<3> planes;
  kernels::LoopNest<3>::Loop rows, columns;
};

/// A copy of an operand whose axes lie in the order of the output's.
Place in_order_of(Lowering& lowering, const Place& operand, const Place& out) {
  Shape shape = operand.shape;
  while (shape.size() < out.rank()) shape.insert(0, 1);
  const Place copy = lowering.temporary(operand.type, shape, out.order());
  lowering.copy(operand.broadcast_to(shape), copy);
  return copy;
}

bool lower_activation(Lowering& lowering, const kernels::SimdTarget& simd, kernels::Activation activation) {
  const Order order = lowering.input(0).order();
  const Place out = lowering.output(0, order, Spacing::rows);
  Place in = lowering.input(0);
  Loops loops(in, in, out);
  if (loops.columns.count > 1 && loops.columns.strides[0] != 1) {
    in = in_order_of(lowering, in, out);
    loops = Loops(in, in, out);
  }
  lowering.emit("activation", 0,
                [&simd, activation, loops, from = in.address, to = out.address](const Frame& frame) {
                  loops.run(frame.parallel, [&](kernels::Extent extent, const auto& offsets) {
                    simd.activate(activation, extent, {frame.at(from) + offsets[0], loops.rows.strides[0]},
                                  {frame.at(to) + offsets[2], loops.rows.strides[2]});
                  });
                });
  return true;
}

bool lower_binary(Lowering& lowering, const kernels::SimdTarget& simd, const Fused& fused) {
  const Place a = lowering.input(Fused::x);
  const Place b = lowering.input(Fused::operand);
  // The result keeps the layout of the larger operand; of equals, the one that some kernel has chosen.
  const Shape shape = lowering.output_shape();
  const Order a_order = a.broadcast_to(shape).order();
  const bool follows_a = a.size() > b.size() || (a.size() == b.size() && a_order != row_major(shape.size()));
  const Place out = lowering.output(0, follows_a ? a_order : b.broadcast_to(shape).order(), Spacing::rows);
  const Address c = lowering.has(Fused::addend) ? lowering.input(Fused::addend).address : Address();
  emit_elementwise(lowering, simd, {std::get<Elementwise::Op>(fused.core), a, b, c, out, fused.activation});
  return true;
}

}  // namespace

void emit_elementwise(Lowering& lowering, const kernels::SimdTarget& simd, const ElementwiseStep& step) {
  if (step.out.size() == 0) return;
  Place a = step.a;
  Place b = step.b;
  Address c = step.c;
  Loops loops(a, b, step.out);
  if (!loops.can_read(0) || !loops.can_read(1)) {
    if (!loops.can_read(0)) a = in_order_of(lowering, a, step.out);
    if (!loops.can_read(1)) {
      if (c) c = in_order_of(lowering, {c, b.type, b.shape, b.strides}, step.out).address;
      b = in_order_of(lowering, b, step.out);
    }
    loops = Loops(a, b, step.out);
  }
  lowering.emit("elementwise", 0,
                [&simd, loops, op = step.op, activation = step.activation, a = a.address, b = b.address, c,
                 out = step.out.address](const Frame& frame) {
                  loops.run(frame.parallel, [&](kernels::Extent extent, const auto& offsets) {
                    const auto operand = [&](Address address, size_t index) {
                      return Elementwise::Operand{
                          {frame.at(address) + offsets[index], loops.rows.strides[index]},
                          loops.columns.strides[index] == 0};
                    };
                    simd.elementwise({op,
                                      extent,
                                      operand(a, 0),
                                      operand(b, 1),
                                      c ? frame.at(c) + offsets[1] : nullptr,
                                      {frame.at(out) + offsets[2], loops.rows.strides[2]},
                                      activation});
                  });
                });
}

KernelPtr compile_elementwise(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const Fused* fused = fused_with<Elementwise::Op>(node)) {
    return make_kernel([&simd, fused](Lowering& lowering) { return lower_binary(lowering, simd, *fused); });
  }
  if (const auto activation = as_activation(node)) {
    return make_kernel([&simd, activation = *activation](Lowering& lowering) {
      return lower_activation(lowering, simd, activation);
    });
  }
  return nullptr;
}

}  // namespace plait::cpu
