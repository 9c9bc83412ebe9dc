#include "backends/cpu/matmul.hpp"

#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/stacks.hpp"
#include "kernels/loops.hpp"
#include "ops/math/matmul.hpp"

namespace plait::cpu {
namespace {

/// For one row on the left, packing the right factor would take longer than the product.
bool emit_thin_product(Lowering& lowering, const kernels::SimdTarget& simd, const Place& a,
                       const Place& given, const Place& out) {
  const size_t batch_rank = out.rank() - 2;
  const Place b = stacked(given, out.shape.slice(0, batch_rank));
  const kernels::StridedMatrix matrix = matrix_of(b);
  const bool by_dots = matrix.depth_stride == 1 || matrix.depth == 1;
  if (out.shape[batch_rank] > 1 || given.size() != b.size() || (!by_dots && matrix.column_stride != 1))
    return false;
  // Down the whole depth of a wide matrix, each row would be on another page. A few rows are streams to
  // prefetch.
  const int64_t band =
      matrix.columns >= 1024 && matrix.depth <= 8 * kernels::longest_running_sum ? 8 : matrix.depth;
  kernels::LoopNest<3> batch;
  for (size_t axis = 0; axis < batch_rank; ++axis)
    batch.add(out.shape[axis], {a.strides[axis], b.strides[axis], out.strides[axis]});
  lowering.emit(
      "matmul", 2.0 * b.size(),
      [=, &simd, at = std::array{a.address, b.address, out.address}](const Frame& frame) {
        const int64_t least =
            by_dots ? kernels::cache_line : ceil_div(matrix.columns, frame.parallel.threads());
        const int64_t share = kernels::even_share(
            matrix.columns, std::max(least, 4 * kernels::task_elements / matrix.depth), simd.panel_width);
        const int64_t parts = ceil_div(matrix.columns, share);
        kernels::for_runs(
            frame.parallel, batch.count() * parts, matrix.depth * share / 4,
            [&](int64_t first, int64_t count, std::byte*) {
              for (int64_t task = first; task < first + count; ++task) {
                const auto offsets = batch.offsets(task / parts);
                const int64_t column = task % parts * share,
                              columns = std::min(share, matrix.columns - column);
                const float *left = frame.at(at[0]) + offsets[0],
                            *right = frame.at(at[1]) + offsets[1] + column * matrix.column_stride;
                float* const result = frame.at(at[2]) + offsets[2] + column;
                if (by_dots) {
                  simd.dot_rows({columns, matrix.depth}, {right, matrix.column_stride}, left, result);
                } else {
                  for (int64_t top = 0; top < matrix.depth; top += band) {
                    kernels::multiply_unpacked(simd,
                                               {.extent = {1, columns},
                                                .depth = std::min(band, matrix.depth - top),
                                                .left = {{left + top}},
                                                .panel = right + top * matrix.depth_stride,
                                                .out = {result},
                                                .residual = {top > 0 ? result : nullptr}},
                                               {matrix.depth_stride, simd.panel_width});
                  }
                }
              }
            });
      });
  return true;
}

void emit_packed_product(Lowering& lowering, const kernels::Machine& machine, const Place& a, const Place& b,
                         const Place& out) {
  const Shape& shape = out.shape;
  const size_t batch_rank = shape.size() - 2;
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
}

Place with_axis_at(Place place, size_t axis) {
  place.shape.insert(axis, 1);
  place.strides.insert(axis, 1);
  return place;
}

bool lower_matmul(Lowering& lowering, const kernels::Machine& machine) {
  Place a = lowering.input(0), b = lowering.input(1);
  if (a.size() == 0) return false;
  const Order order = row_major(lowering.output_shape().size());
  Place out = lowering.output(0, order, Spacing::rows);
  if (b.rank() == 1) b = with_axis_at(b, 1), out = with_axis_at(out, out.rank());
  if (a.rank() == 1) a = with_axis_at(a, 0), out = with_axis_at(out, out.rank() - 1);
  emit_product(lowering, machine, a, b, out);
  return true;
}

/// Fusion has spelled out those of float32 whose ranks were known.
bool lower_gemm(Lowering& lowering, const kernels::Machine& machine, const Gemm& op) {
  const Place a = lowering.input(0), b = lowering.input(1);
  if (a.size() == 0) return false;
  Place result = lowering.temporary(a.type, lowering.output_shape(), {0, 1});
  emit_product(lowering, machine, op.transpose_a ? a.permuted({1, 0}) : a,
               op.transpose_b ? b.permuted({1, 0}) : b, result);
  const auto scaled = [&](const Place& x, float factor) {
    return factor == 1 ? x
                       : mapped(lowering, binary_loop(*machine.simd, Binary::Kind::mul, x.type),
                                {x, scalar(lowering, x.type, factor)});
  };
  result = scaled(result, op.alpha);
  if (lowering.has(2) && op.beta != 0)
    result = mapped(lowering, binary_loop(*machine.simd, Binary::Kind::add, a.type),
                    {result, scaled(lowering.input(2), op.beta)});
  lowering.alias(0, result);
  return true;
}

}  // namespace

void emit_product(Lowering& lowering, const kernels::Machine& machine, const Place& a, const Place& b,
                  const Place& out) {
  if (out.type != DataType::float32) return emit_plain_product(lowering, *machine.simd, a, b, out);
  const size_t last = out.rank() - 1;
  const auto transposed = [](const Place& place) {
    Order order = row_major(place.rank());
    std::swap(order.back(), order[place.rank() - 2]);
    return place.permuted(order);
  };
  const auto left = [&](const Place& place) {
    const bool has_rows = place.shape.back() == 1 || place.strides.back() == 1;
    return stacked(has_rows ? place : copied(lowering, place, row_major(place.rank())),
                   out.shape.slice(0, last - 1));
  };
  // A matrix times a vector is that vector times the transposed matrix.
  if (out.shape[last] == 1 && out.shape[last - 1] > 1 && out.strides[last - 1] == 1 &&
      emit_thin_product(lowering, *machine.simd, left(transposed(b)), transposed(a), transposed(out)))
    return;
  const Place rows = left(a);
  if (!emit_thin_product(lowering, *machine.simd, rows, b, out))
    emit_packed_product(lowering, machine.with_threads(lowering.threads()), rows, b, out);
}

KernelPtr compile_matmul(const Node& node, const Context& context) {
  const DataType type = node.output()->fact.type;
  if (const auto* op = node.op->as<Gemm>();
      op != nullptr && (type == DataType::float64 || type == DataType::float32))
    return make_kernel(
        [machine = context.machine, op](Lowering& lowering) { return lower_gemm(lowering, machine, *op); });
  if (node.op->as<MatMul>() == nullptr || !can_multiply(type)) return nullptr;
  return make_kernel(
      [machine = context.machine](Lowering& lowering) { return lower_matmul(lowering, machine); });
}

}  // namespace plait::cpu
