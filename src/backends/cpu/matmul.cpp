// Matrix products of two computed tensors.
#include "ops/math/matmul.hpp"

#include "backends/cpu/product.hpp"
#include "backends/cpu/stacks.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {
namespace {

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

}  // namespace

KernelPtr compile_matmul(const Node& node, const Context& context) {
  if (node.op->as<MatMul>() == nullptr) return nullptr;
  return make_kernel([machine = context.machine](Lowering& lowering) {
    return lower_matmul(lowering, machine.with_threads(lowering.threads()));
  });
}

}  // namespace plait::cpu
