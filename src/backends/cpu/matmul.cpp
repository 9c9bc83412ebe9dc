// Matrix products of two computed tensors, and attention.
#include "ops/math/matmul.hpp"

#include "backends/cpu/product.hpp"
#include "kernels/attention/thin_attention.hpp"
#include "ops/nn/attention.hpp"

namespace plait::cpu {
namespace {

/// A stack of matrices, broadcast to these leading sizes.
Place stacked(const Place& place, Shape leading) {
  leading.push_back(place.shape[place.rank() - 2]);
  leading.push_back(place.shape.back());
  return place.broadcast_to(leading);
}

kernels::StridedMatrix matrix_of(const Place& place) {
  return {nullptr, place.shape[place.rank() - 2], place.shape.back(), place.strides[place.rank() - 2],
          place.strides.back()};
}

bool lower_matmul(Lowering& lowering, const kernels::Machine& machine) {
  if (lowering.facts()[0]->rank() < 2 || lowering.facts()[1]->rank() < 2 ||
      lowering.facts()[0]->shape.back().is(0))
    return false;
  const Shape shape = lowering.output_shape();
  const size_t batch_rank = shape.size() - 2;
  const Place a = stacked(with_whole_rows(lowering, 0), shape.slice(0, batch_rank));
  const Place b = lowering.input(1);
  const Place out = lowering.output(0, row_major(shape.size()), Spacing::rows);
  const kernels::SimdTarget& simd = *machine.simd;
  const kernels::StridedMatrix matrix = matrix_of(b);

  // Each matrix of b is packed once, however often it is broadcast.
  Shape packed_shape = b.shape.slice(0, b.rank() - 2);
  packed_shape.push_back(1);
  packed_shape.push_back(kernels::packed_size(simd, matrix.depth, matrix.columns));
  const Place packed = lowering.temporary(DataType::float32, packed_shape, row_major(b.rank()));
  kernels::LoopNest<2> matrices;
  for (size_t axis = 0; axis + 2 < b.rank(); ++axis)
    matrices.add(b.shape[axis], {b.strides[axis], packed.strides[axis]});
  lowering.emit(
      "matmul.pack", 0, [&simd, matrix, matrices, from = b.address, to = packed.address](const Frame& frame) {
        const int64_t share =
            kernels::even_share(matrix.columns, 4 * kernels::task_elements / matrix.depth, simd.panel_width);
        const int64_t parts = ceil_div(matrix.columns, share);
        frame.parallel.for_each(matrices.count() * parts, [&](int64_t task, std::byte*) {
          const auto offsets = matrices.offsets(task / parts);
          const int64_t column = task % parts * share;
          kernels::StridedMatrix part = matrix;
          part.data = frame.at(from) + offsets[0] + column * matrix.column_stride;
          part.columns = std::min(share, matrix.columns - column);
          kernels::pack_panels(simd, part, frame.at(to) + offsets[1] + column * matrix.depth);
        });
      });

  const Place panels = stacked(packed, shape.slice(0, batch_rank));
  kernels::LoopNest<3> batch;
  for (size_t axis = 0; axis < batch_rank; ++axis)
    batch.add(shape[axis], {a.strides[axis], panels.strides[axis], out.strides[axis]});
  const kernels::FloatProduct product(
      machine,
      {.groups = batch.count(), .rows = shape[batch_rank], .columns = matrix.columns, .depth = matrix.depth});
  lowering.emit("matmul", product.size().flops(),
                [product, batch, left = RowsAt(a.address, a.strides[batch_rank]), right = packed.address,
                 result = RowsAt(out.address, out.strides[batch_rank])](const Frame& frame) {
                  product.run(frame.parallel, [&](int64_t group, int64_t row) {
                    const auto offsets = batch.offsets(group);
                    return kernels::Operands{{left.in(frame).at(row, offsets[0])},
                                             frame.at(right) + offsets[1],
                                             result.in(frame).at(row, offsets[2])};
                  });
                });
  return true;
}

bool lower_attention(Lowering& lowering, const kernels::Machine& machine, const DotProductAttention& op) {
  const auto facts = lowering.facts();
  const Shape shape = lowering.output_shape();
  const size_t batch_rank = shape.size() - 2;
  const Shape leading = shape.slice(0, batch_rank);
  Shape score_shape = shape;
  score_shape.back() = facts[2]->dim(-2).value();
  // Left to the reference: empty sums, and masks that broadcast along the keys or that widen the scores.
  if (facts[0]->shape.back().is(0) || score_shape.back() == 0 ||
      !facts[1]->shape.back().is(score_shape.back()))
    return false;
  const bool masked = lowering.has(3);
  if (masked && (facts[3]->rank() == 0 || !facts[3]->shape.back().is(score_shape.back()))) return false;

  const Place queries = stacked(with_whole_rows(lowering, 0), leading);
  const Place keys = stacked(lowering.input(1), leading);
  const Place values = stacked(lowering.input(2), leading);
  const Place mask = masked ? with_whole_rows(lowering, 3).broadcast_to(score_shape)
                            : Place{.strides = Strides(shape.size())};
  // Heads lie side by side in each row, so that the transpose and reshape that merge them move nothing.
  Order order = row_major(shape.size());
  if (batch_rank > 0) std::swap(order[batch_rank - 1], order[batch_rank]);
  const Place out = lowering.output(0, order, Spacing::rows);

  kernels::Attention::Layout layout{.queries = shape[batch_rank],
                                    .keys = matrix_of(keys),
                                    .values = matrix_of(values),
                                    .query_stride = queries.strides[batch_rank],
                                    .mask_stride = mask.strides[batch_rank],
                                    .out_stride = out.strides[batch_rank],
                                    .scale = op.scale,
                                    .nan_to_zero = op.nan_to_zero,
                                    .fill = op.fill};
  for (size_t axis = 0; axis < batch_rank; ++axis) {
    layout.heads.add(shape[axis], {queries.strides[axis], keys.strides[axis], values.strides[axis],
                                   mask.strides[axis], out.strides[axis]});
  }
  const std::array at{queries.address, keys.address, values.address, mask.address, out.address};
  const auto emit = [&](const auto& attention, std::string_view name) {
    lowering.reserve_scratch(attention.scratch_bytes());
    lowering.emit(name, attention.flops(), [attention, at](const Frame& frame) {
      attention.run(frame.parallel,
                    {frame.at(at[0]), frame.at(at[1]), frame.at(at[2]), frame.at(at[3]), frame.at(at[4])});
    });
  };
  if (kernels::ThinAttention::takes(layout)) {
    emit(kernels::ThinAttention(machine, layout), "attention");
  } else {
    const kernels::Attention attention(machine, layout);
    emit(attention, attention.takes_pieces() ? "attention.pieces" : "attention");
  }
  return true;
}

}  // namespace

KernelPtr compile_matmul(const Node& node, const Context& context) {
  if (node.op->as<MatMul>() != nullptr) {
    return make_kernel([machine = context.machine](Lowering& lowering) {
      return lower_matmul(lowering, machine.with_threads(lowering.threads()));
    });
  }
  if (const auto* op = node.op->as<DotProductAttention>()) {
    return make_kernel([machine = context.machine, op](Lowering& lowering) {
      return lower_attention(lowering, machine.with_threads(lowering.threads()), *op);
    });
  }
  return nullptr;
}

}  // namespace plait::cpu
