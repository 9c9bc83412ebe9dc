#include "backends/cpu/product.hpp"

#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"

namespace plait::cpu {

Place with_whole_rows(Lowering& lowering, size_t index) {
  const Place place = lowering.input(index);
  if (place.rank() == 0 || place.shape.back() == 1 || place.strides.back() == 1) return place;
  return lowering.input(index, row_major(place.rank()), Spacing::rows);
}

Finish::Finish(Lowering& lowering, const Fused& op, const Shape& core_shape, const Order& order,
               bool takes_residual)
    : lowering_(lowering), op_(op) {
  if (lowering.output_shape() != core_shape) {
    unfinished_ = lowering.temporary(DataType::float32, core_shape, order);
    target_.out = {*unfinished_, order};
    return;
  }
  const Place out = lowering.output(0, order, Spacing::rows);
  target_.out = {out, order};
  if (lowering.has(Fused::residual)) {
    const Place residual = lowering.input(Fused::residual).broadcast_to(core_shape);
    if (!takes_residual || !residual.row_stride(order)) {
      unfinished_ = out;
      return;
    }
    target_.residual = {residual, order};
  }
  target_.activation = op.activation;
}

void Finish::emit_rest(const kernels::SimdTarget& simd) const {
  if (!unfinished_) return;
  const Shape shape = lowering_.output_shape();
  const Place out = shape == unfinished_->shape
                        ? *unfinished_
                        : lowering_.output(0, unfinished_->broadcast_to(shape).order(), Spacing::rows);
  emit_elements(lowering_, {arithmetic_loop(simd, kernels::Elementwise::Op::add, op_.activation),
                            {*unfinished_, lowering_.input(Fused::residual)},
                            out});
}

}  // namespace plait::cpu
