// Resize. Images with many channels take nearest and linear sampling in one pass, a whole pixel at a time;
// everything else goes one axis after another.
#include "ops/nn/resize.hpp"

#include <cstring>

#include "backends/cpu/product.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/resample_axis.hpp"

namespace plait::cpu {
namespace {

using kernels::Blend;

/// A plan holds a table as long as each axis, which memory_limit does not count. Making one can be stopped.
constexpr int64_t longest_table = int64_t{1} << 24;

std::vector<Blend> blends_along(const Resize& op, const ResizeAxis& axis) {
  std::vector<Blend> blends(axis.output);
  for (int64_t position = 0; position < axis.output; ++position) {
    const Resize::Neighbours neighbours = op.neighbours(axis, position);
    blends[position] = {neighbours.low, neighbours.high, static_cast<float>(neighbours.high_weight)};
  }
  return blends;
}

void pick_row(const float* in, std::span<const Blend> columns, bool doubles, float* out) {
  size_t x = 0;
  for (; doubles && x + 8 <= columns.size(); x += 8) {
    float four[4];
    std::memcpy(four, in + x / 2, sizeof four);
    for (size_t i = 0; i < 4; ++i) out[x + 2 * i] = out[x + 2 * i + 1] = four[i];
  }
  for (; x < columns.size(); ++x) out[x] = in[columns[x].low];
}

/// For images that lie plane by plane, where picking single elements takes less than changing the layout.
void emit_nearest_planes(Lowering& lowering, std::vector<Blend> rows, std::vector<Blend> columns) {
  const Place in = lowering.input(0), out = dense_output(lowering);
  bool doubles = true;
  for (int64_t x = 0; x < std::ssize(columns); ++x) doubles = doubles && columns[x].low == x / 2;
  lowering.emit("resize", 0,
                [in, out, doubles, rows = std::move(rows), columns = std::move(columns)](const Frame& frame) {
                  const int64_t height = out.shape[2], width = out.shape[3];
                  kernels::for_runs(
                      frame.parallel, out.size() / width, width,
                      [&](int64_t first, int64_t count, std::byte*) {
                        int64_t plane = first / height, y = first % height;
                        for (int64_t line = first; line < first + count; ++line) {
                          pick_row(frame.at(in.address) + (plane * in.shape[2] + rows[y].low) * in.shape[3],
                                   columns, doubles, frame.at(out.address) + line * width);
                          if (++y == height) y = 0, ++plane;
                        }
                      });
                });
}

bool lower_by_pixels(Lowering& lowering, const kernels::SimdTarget& simd, const Resize& op,
                     const PerAxis<ResizeAxis>& axes) {
  constexpr int64_t few_channels = 4;
  const Shape shape = lowering.input(0).shape;
  if (shape.size() != 4 || op.mode == Resize::Mode::cubic || op.antialias) return false;
  // Channels are the second axis or, in models from TensorFlow, the last.
  const Order order = axes[1].is_identity() ? channels_last(shape.size()) : row_major(shape.size());
  if (!axes[0].is_identity() || !axes[order.back()].is_identity() || shape[order.back()] < few_channels)
    return false;
  const ResizeAxis height = axes[order[1]];
  const ResizeAxis width = axes[order[2]];
  if (std::max(height.output, width.output) > longest_table) return false;  // even if it keeps its size

  if (op.mode == Resize::Mode::nearest && order[1] == 2 && lowering.input(0).is_dense(row_major(4)) &&
      width.input > 1) {
    emit_nearest_planes(lowering, blends_along(op, height), blends_along(op, width));
    return true;
  }
  const RowsAt in(lowering.input(0, order, Spacing::rows), order);
  const RowsAt out(lowering.output(0, order, Spacing::rows), order);
  lowering.emit(
      "resize", 0,
      [&simd, in, out, height, width, rows = blends_along(op, height), columns = blends_along(op, width),
       images = shape[0], channels = shape[order.back()]](const Frame& frame) {
        kernels::for_runs(frame.parallel, images * height.output, width.output * channels,
                          [&](int64_t first, int64_t count, std::byte*) {
                            for (int64_t line = first; line < first + count; ++line) {
                              const Blend& row = rows[line % height.output];
                              const kernels::Rows image =
                                  in.in(frame).at(line / height.output * height.input * width.input);
                              simd.resample({.extent = {width.output, channels},
                                             .upper = image.at(row.low * width.input),
                                             .lower = image.at(row.high * width.input),
                                             .lower_weight = row.high_weight,
                                             .columns = columns.data(),
                                             .out = out.in(frame).at(line * width.output)});
                            }
                          });
      });
  return true;
}

void lower_by_axes(Lowering& lowering, const kernels::SimdTarget& simd, const Resize& op,
                   const PerAxis<ResizeAxis>& axes) {
  const Order order = lowering.input(0).order();
  // The axes that shrink go first. The outer ones have the long rows that vectors need, so they get the
  // passes in which the tensor is largest.
  Axes passes;
  for (const int64_t axis : order) {
    if (axes[axis].output < axes[axis].input) passes.push_back(axis);
  }
  for (size_t level = order.size(); level-- > 0;) {
    const ResizeAxis& axis = axes[order[level]];
    if (axis.output >= axis.input && !axis.is_identity()) passes.push_back(order[level]);
  }
  if (passes.empty()) return lowering.alias(0, lowering.input(0));

  Place in = lowering.input(0, order, Spacing::dense);
  for (const int64_t axis : passes) {
    const int64_t row = strides_in_order(in.shape, order)[axis];
    kernels::AxisResampler resampler(simd, in.size() / in.shape[axis] / row, in.shape[axis], row);
    for (int64_t position = 0; position < axes[axis].output; ++position) {
      const Resize::Weighting weighting = op.weighting(axes[axis], position);
      resampler.add_output(weighting.first, weighting.weights);
    }
    Shape shape = in.shape;
    shape[axis] = axes[axis].output;
    const Place out = axis == passes.back() ? lowering.output(0, order, Spacing::dense)
                                            : lowering.temporary(DataType::float32, shape, order);
    lowering.emit("resize", 0,
                  [resampler = std::move(resampler), from = in.address, to = out.address](
                      const Frame& frame) { resampler.run(frame.parallel, frame.at(from), frame.at(to)); });
    in = out;
  }
}

bool lower_resize(Lowering& lowering, const kernels::SimdTarget& simd, const Resize& op) {
  Tensor lists[2];
  for (size_t i = 0; i < 2; ++i) {
    if (lowering.has(2 + i) && !product(lowering.facts()[2 + i]->shape).is(0))
      lists[i] = known_elements(*lowering.facts()[2 + i]);
  }
  const PerAxis<ResizeAxis> axes = op.resolve(lowering.input(0).shape, view_of(lists[0]), view_of(lists[1]));
  for (const ResizeAxis& axis : axes) {
    if (!axis.is_identity() && std::max(axis.output, op.antialias ? axis.input : 0) > longest_table)
      return false;
  }
  if (!lower_by_pixels(lowering, simd, op, axes)) lower_by_axes(lowering, simd, op, axes);
  return true;
}

}  // namespace

KernelPtr compile_resize(const Node& node, const Context& context) {
  const auto* op = node.op->as<Resize>();
  if (op == nullptr || op->coordinates == Resize::Coordinates::tf_crop_and_resize) return nullptr;
  return make_kernel(
      [&simd = *context.machine.simd, op](Lowering& lowering) { return lower_resize(lowering, simd, *op); });
}

}  // namespace plait::cpu
