// Nearest and linear Resize of images, a whole pixel of channels at a time.
#include "ops/resize.hpp"

#include "backends/cpu/product.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {
namespace {

using kernels::Blend;

std::vector<Blend> blends_along(const Resize& op, const ResizeAxis& axis) {
  std::vector<Blend> blends(axis.output);
  for (int64_t position = 0; position < axis.output; ++position) {
    const Resize::Neighbours neighbours = op.neighbours(axis, position);
    blends[position] = {neighbours.low, neighbours.high, static_cast<float>(neighbours.high_weight)};
  }
  return blends;
}

bool lower_resize(Lowering& lowering, const kernels::Inner& inner, const Resize& op) {
  const Shape shape = lowering.input(0).shape;
  if (shape.size() != 3 && shape.size() != 4) return false;
  Tensor lists[2];
  for (size_t i = 0; i < 2; ++i) {
    if (lowering.has(2 + i) && !product(lowering.facts()[2 + i]->shape).is(0))
      lists[i] = known_elements(*lowering.facts()[2 + i]);
  }
  const PerAxis<ResizeAxis> axes = op.resolve(shape, view_of(lists[0]), view_of(lists[1]));
  // Channels are the second axis or, in models from TensorFlow, the last.
  const Order order = axes[1].is_identity() ? channels_last(shape.size()) : row_major(shape.size());
  if (!axes[0].is_identity() || !axes[order.back()].is_identity()) return false;
  const ResizeAxis height = shape.size() == 4 ? axes[order[1]] : ResizeAxis();
  const ResizeAxis width = axes[order[shape.size() - 2]];

  const RowsAt in(lowering.input(0, order, Spacing::rows), order);
  const RowsAt out(lowering.output(0, order, Spacing::rows), order);
  lowering.emit(
      "resize", 0,
      [&inner, in, out, height, width, rows = blends_along(op, height), columns = blends_along(op, width),
       images = shape[0], channels = shape[order.back()]](const Frame& frame) {
        kernels::for_runs(frame.workforce, images * height.output, width.output * channels,
                          [&](int64_t first, int64_t count, std::byte*) {
                            for (int64_t line = first; line < first + count; ++line) {
                              const Blend& row = rows[line % height.output];
                              const kernels::Rows image =
                                  in.in(frame).at(line / height.output * height.input * width.input);
                              inner.resample({.extent = {width.output, channels},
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

}  // namespace

KernelPtr compile_resize(const Node& node, const Context& context) {
  const auto* op = node.op->as<Resize>();
  if (op == nullptr || op->mode == Resize::Mode::cubic || op->antialias ||
      op->coordinates == Resize::Coordinates::tf_crop_and_resize) {
    return nullptr;
  }
  return make_kernel([&inner = *context.machine.inner, op](Lowering& lowering) {
    return lower_resize(lowering, inner, *op);
  });
}

}  // namespace plait::cpu
