// Pooling, and the sums and means over neighbouring axes that global pooling is one of.
#include "ops/nn/pool.hpp"

#include "backends/common/slides.hpp"
#include "backends/cpu/product.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/math/reduce.hpp"

namespace plait::cpu {
namespace {

bool has_empty_window(const kernels::Slide& slide) {
  const auto is_empty = [&](int64_t position) { return slide.taps_inside(position).count() == 0; };
  // Between the first and the last, a window can miss the input only by stepping over it.
  if (slide.dilation <= slide.input) return is_empty(0) || is_empty(slide.output - 1);
  for (int64_t position = 0; position < slide.output; ++position) {
    checkpoint(1);
    if (is_empty(position)) return true;
  }
  return false;
}

bool lower_window(Lowering& lowering, const kernels::Machine& machine, const Pooling& op) {
  const Shape shape = lowering.input(0).shape;
  if (shape.size() < 3 || shape.size() > 4 || element_count(shape) == 0) return false;
  const Slides slides(op.window, shape, op.global ? shape.slice(2, shape.size()) : op.window.kernel);
  if (slides.has_long_rows() || has_empty_window(slides.height) || has_empty_window(slides.width))
    return false;
  if (slides.height.is_pointwise() && slides.width.is_pointwise()) {
    lowering.alias(0, lowering.input(0));
    return true;
  }
  const Order order = channels_last(shape.size());
  const auto pooling = op.kind == Pooling::Kind::max ? kernels::Pooling::max
                       : op.count_include_pad        ? kernels::Pooling::average_with_padding
                                                     : kernels::Pooling::average;
  const auto run = [simd = machine.simd, width = slides.width, pooling, channels = shape[1],
                    cost = slides.cost()](const Frame& frame, const Band& band) {
    const kernels::Slide& height = band.height;
    kernels::for_runs(frame.parallel, band.images * height.output, width.output * channels * cost,
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t line = first; line < first + count; ++line) {
                          simd->pool({height, width, channels, line % height.output,
                                      band.in.at(line / height.output * height.input * width.input),
                                      band.out.at(line * width.output)},
                                     pooling);
                        }
                      });
  };
  lowering.emit("pool", 0,
                LineStep{.images = shape[0],
                         .height = slides.height,
                         .in = images_at(lowering.input(0, order, Spacing::rows)),
                         .out = images_at(lowering.output(0, order, Spacing::rows)),
                         .terms = slides.cells(),
                         .cache = machine.l2_floats,
                         .run = run});
  return true;
}

/// Sees the input as [outer, reduced, inner] in the order in which it lies, moving the reduced axes together
/// if need be.
bool lower_sum(Lowering& lowering, const kernels::SimdTarget& simd, const PerAxis<bool>& reduced,
               bool is_mean) {
  const Place given = lowering.input(0);
  if (given.size() == 0 || given.rank() == 0) return false;
  Order order = given.order();
  const auto is_kept = [&](int64_t axis) { return !reduced[axis]; };
  auto* const first = std::find_if(order.begin(), order.end(),
                                   [&](int64_t axis) { return reduced[axis] && given.shape[axis] > 1; });
  auto* const last = std::stable_partition(first, order.end(), std::not_fn(is_kept));
  const Place in = lowering.input(0, order, Spacing::dense);

  int64_t sizes[3] = {1, 1, 1};
  for (const int64_t* axis = order.begin(); axis != order.end(); ++axis)
    sizes[axis < first ? 0 : axis < last ? 1 : 2] *= in.shape[*axis];
  Shape kept = in.shape;
  for (size_t axis = 0; axis < kept.size(); ++axis) kept[axis] = reduced[axis] ? 1 : kept[axis];
  const Place out = lowering.temporary(DataType::float32, kept, order);
  lowering.alias(0, out.reshaped(lowering.output_shape()).value());

  lowering.emit(
      "sum", 0,
      [&simd, outer = sizes[0], rows = sizes[1], columns = sizes[2], is_mean, from = in.address,
       to = out.address](const Frame& frame) {
        const float divisor = is_mean ? static_cast<float>(rows) : 1;
        if (columns == 1) {
          return kernels::for_runs(frame.parallel, outer, rows, [&](int64_t row, int64_t count, std::byte*) {
            simd.sum_rows({count, rows}, {frame.at(from) + row * rows, rows}, divisor, frame.at(to) + row);
          });
        }
        const int64_t share = kernels::even_share(
            columns, std::max(ceil_div(columns, frame.parallel.threads()), kernels::task_elements / rows),
            16);
        const int64_t parts = ceil_div(columns, share);
        kernels::for_runs(frame.parallel, outer * parts, rows * share,
                          [&](int64_t start, int64_t count, std::byte*) {
                            for (int64_t task = start; task < start + count; ++task) {
                              const int64_t plane = task / parts;
                              const int64_t column = task % parts * share;
                              simd.sum_columns({rows, std::min(share, columns - column)},
                                               {frame.at(from) + plane * rows * columns + column, columns},
                                               divisor, frame.at(to) + plane * columns + column);
                            }
                          });
      });
  return true;
}

}  // namespace

KernelPtr compile_pool(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const auto* op = node.op->as<Reduce>();
      op != nullptr && (op->kind == Reduce::Kind::sum || op->kind == Reduce::Kind::mean)) {
    return make_kernel([&simd, op](Lowering& lowering) {
      const auto axes =
          lowering.has(1) ? lowering.facts()[1]->known_integers().value() : std::vector<int64_t>();
      return lower_sum(lowering, simd, op->reduced_axes(axes, lowering.facts()[0]->rank()),
                       op->kind == Reduce::Kind::mean);
    });
  }
  const auto* op = node.op->as<Pooling>();
  if (op == nullptr || op->kind == Pooling::Kind::lp || node.outputs.size() > 1) return nullptr;
  if (!op->global || op->kind == Pooling::Kind::max)
    return make_kernel(
        [machine = context.machine, op](Lowering& lowering) { return lower_window(lowering, machine, *op); });

  return make_kernel([&simd](Lowering& lowering) {
    PerAxis<bool> spatial(lowering.facts()[0]->rank(), true);
    spatial[0] = spatial[1] = false;
    return lower_sum(lowering, simd, spatial, true);
  });
}

}  // namespace plait::cpu
