// Pooling in one to three dimensions, and LRN, which pools squares across channels.
#include "ops/nn/pool.hpp"

#include <cmath>

#include "backends/common/slides.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/elements/plain_loop.hpp"
#include "backends/cpu/product.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/vector_norm.hpp"

namespace plait::cpu {
namespace {

using kernels::Slide;

bool has_empty_window(const Slide& slide) {
  const auto is_empty = [&](int64_t position) { return slide.taps_inside(position).count() == 0; };
  // Between the first and the last, a window can miss the input only by stepping over it.
  if (slide.dilation <= slide.input) return is_empty(0) || is_empty(slide.output - 1);
  for (int64_t position = 0; position < slide.output; ++position) {
    checkpoint(1);
    if (is_empty(position)) return true;
  }
  return false;
}

struct PoolLines {
  void pool_pixels(kernels::WindowRow row, int64_t first, int64_t last) const {
    if (first >= last) return;
    row.width.pad_begin -= first * width.stride;
    row.width.output = last - first;
    row.out = row.out.at(first);
    simd->pool(row, pooling);
  }

  /// With few channels, neighbouring pixels whose windows lie inside fill a vector as one wide pixel.
  void pool_part(kernels::WindowRow row, int64_t first, int64_t last) const {
    const int64_t begin = std::max(first, width.pad_begin);
    const int64_t end = std::min(last, width.input - width.source(0, width.kernel - 1));
    if (channels >= 4 * simd->lanes || width.stride != 1 || row.image.stride != channels ||
        row.out.stride != channels || begin >= end)
      return pool_pixels(row, first, last);
    pool_pixels(row, first, begin);
    pool_pixels(row, end, last);
    row.channels *= end - begin;
    pool_pixels(row, begin, begin + 1);
  }

  void operator()(const Frame& frame, const Band& band) const {
    const Slide& height = band.height;
    const int64_t share = kernels::even_share(
        width.output, std::max<int64_t>(4 * kernels::task_elements / (channels * cost), 32));
    const int64_t parts = ceil_div(width.output, share);
    kernels::for_runs(frame.parallel, band.images * height.output * parts, share * channels * cost,
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t task = first; task < first + count; ++task) {
                          const int64_t line = task / parts, x = task % parts * share;
                          pool_part({height, width, channels, line % height.output,
                                     band.in.at(line / height.output * height.input * width.input),
                                     band.out.at(line * width.output)},
                                    x, std::min(x + share, width.output));
                        }
                      });
  }

  const kernels::SimdTarget* simd;
  kernels::Pooling pooling;
  Slide width;
  int64_t channels, cost;
};

/// Both places are [images, channels, ...], as rows of channels.
void emit_pool(Lowering& lowering, const kernels::Machine& machine, kernels::Pooling pooling,
               const Slides& slides, const Place& in, const Place& out) {
  lowering.emit("pool", 0,
                LineStep{.images = in.shape[0],
                         .height = slides.height,
                         .in = images_at(in),
                         .out = images_at(out),
                         .terms = slides.cells(),
                         .cache = machine.l2_floats,
                         .run = PoolLines{machine.simd, pooling, slides.width, in.shape[1], slides.cost()}});
}

/// The windows of a maximum may overlap, so a wide one is a few narrow ones of narrow ones. False if that
/// does not pay.
bool emit_wide_maximum(Lowering& lowering, const kernels::Machine& machine, const Slides& slides,
                       const Place& in, const Place& out) {
  const Slide& width = slides.width;
  const auto count = static_cast<int64_t>(std::sqrt(width.kernel));
  const int64_t distance = width.kernel / count, narrow = width.kernel - (count - 1) * distance;
  if (width.dilation != 1 || width.kernel > 2 * width.input ||
      2 * (narrow * width.stride + count) > width.kernel)
    return false;
  Shape shape = out.shape;
  shape.back() = (width.output - 1) * width.stride + (count - 1) * distance + 1;
  const Place partial = lowering.temporary(in.type, shape, channels_last(shape.size()));
  const Slide first{
      .input = width.input, .output = shape.back(), .kernel = narrow, .pad_begin = width.pad_begin},
      second{.input = shape.back(),
             .output = width.output,
             .kernel = count,
             .stride = width.stride,
             .dilation = distance};
  emit_pool(lowering, machine, kernels::Pooling::max, {slides.height, first}, in, partial);
  emit_pool(lowering, machine, kernels::Pooling::max,
            {{.input = slides.height.output, .output = slides.height.output}, second}, partial, out);
  return true;
}

/// Pools along the height of dense [images, height, channels].
void emit_pool_down(Lowering& lowering, const kernels::Machine& machine, kernels::Pooling pooling,
                    const Slide& slide, const Place& in, const Place& out, int64_t images) {
  const int64_t inner = in.size() / images / slide.input;
  // As a single channel, the elements of a line can be shared among threads.
  const auto view = [&](const Place& place, int64_t height) {
    const Shape shape{images, 1, height, inner};
    return Place{place.address, place.type, shape, strides_in_order(shape, channels_last(4))};
  };
  emit_pool(lowering, machine, pooling, {slide, {.input = inner, .output = inner}}, view(in, slide.input),
            view(out, slide.output));
}

/// Each depth by itself, and then along the depth.
Place pooled_volumes(Lowering& lowering, const kernels::Machine& machine, kernels::Pooling pooling,
                     const Slide& depth, const Slides& slides, const Place& given) {
  const Order order = channels_last(5);
  const Place x = arranged(lowering, given, order, Spacing::dense);
  Shape shape = lowering.output_shape();
  const Place out = lowering.temporary(x.type, shape, order);
  shape[2] = depth.input;
  const Place flat = lowering.temporary(x.type, shape, order);
  const auto as_images = [](const Place& volumes) {
    const Shape& sizes = volumes.shape;
    return volumes.permuted({0, 2, 1, 3, 4})
        .reshaped({sizes[0] * sizes[2], sizes[1], sizes[3], sizes[4]})
        .value();
  };
  emit_pool(lowering, machine, pooling, slides, as_images(x), as_images(flat));
  emit_pool_down(lowering, machine, pooling, depth, flat, out, shape[0]);
  return out;
}

Place raised(Lowering& lowering, const kernels::SimdTarget& simd, const Place& x, double exponent) {
  if (exponent == 0.5) return mapped(lowering, activation_loop(simd, {kernels::Activation::Kind::sqrt}), {x});
  if (ElementLoop loop = power_loop(simd, static_cast<float>(exponent)))
    return mapped(lowering, std::move(loop), {x});
  return mapped(lowering, binary_loop(simd, Binary::Kind::pow, x.type),
                {x, scalar(lowering, x.type, exponent)});
}

bool lower_window(Lowering& lowering, const kernels::Machine& machine, const Pooling& op) {
  const kernels::SimdTarget& simd = *machine.simd;
  const Shape shape = lowering.input(0).shape;
  if (shape.size() > 5 || element_count(shape) == 0) return false;
  const Slides slides(op.window, shape, op.window.kernel);
  const Slide depth =
      shape.size() == 5 ? slide_of(op.window.resolve(0, shape[2], op.window.kernel[0])) : Slide();
  if (has_empty_window(depth) || has_empty_window(slides.height) || has_empty_window(slides.width))
    return false;
  const bool is_norm = op.kind == Pooling::Kind::lp;
  if (depth.is_pointwise() && slides.height.is_pointwise() && slides.width.is_pointwise() && !is_norm) {
    lowering.alias(0, lowering.input(0));
    return true;
  }
  const auto pooling = is_norm                         ? kernels::Pooling::sum
                       : op.kind == Pooling::Kind::max ? kernels::Pooling::max
                       : op.count_include_pad          ? kernels::Pooling::average_with_padding
                                                       : kernels::Pooling::average;
  const Order order = channels_last(shape.size());
  Place x = lowering.input(0, order, Spacing::rows);
  if (is_norm) {
    x = raised(lowering, simd, mapped(lowering, activation_loop(simd, {kernels::Activation::Kind::abs}), {x}),
               op.p);
    x = arranged(lowering, x, order, Spacing::rows);
  }
  Place out;
  if (shape.size() == 5) {
    out = pooled_volumes(lowering, machine, pooling, depth, slides, x);
  } else {
    out = is_norm ? lowering.temporary(x.type, lowering.output_shape(), order)
                  : lowering.output(0, order, Spacing::rows);
    if (pooling != kernels::Pooling::max || !emit_wide_maximum(lowering, machine, slides, x, out))
      emit_pool(lowering, machine, pooling, slides, x, out);
  }
  lowering.alias(0, is_norm ? raised(lowering, simd, out, 1.0 / op.p) : out);
  return true;
}

bool lower_local_response_norm(Lowering& lowering, const kernels::Machine& machine,
                               const LocalResponseNorm& op) {
  const kernels::SimdTarget& simd = *machine.simd;
  const Place x = lowering.input(0);
  const Order order = row_major(x.rank());
  const Place squares = arranged(lowering, raised(lowering, simd, x, 2), order, Spacing::dense);
  const Place sums = lowering.temporary(x.type, x.shape, order);
  const int64_t channels = x.shape[1], before = std::min((op.size - 1) / 2, channels),
                after = std::min(op.size / 2, channels);
  emit_pool_down(lowering, machine, kernels::Pooling::sum,
                 {.input = channels,
                  .output = channels,
                  .kernel = before + 1 + after,
                  .pad_begin = before,
                  .pad_end = after},
                 squares, sums, x.shape[0]);
  const auto shifted = [bias = op.bias, share = op.alpha / static_cast<float>(op.size)](float sum) {
    return bias + share * sum;
  };
  const Place divisors =
      raised(lowering, simd, mapped(lowering, plain_loop<float, float>(shifted), {sums}), op.beta);
  emit_elements(
      lowering,
      {arithmetic_loop(simd, kernels::Elementwise::Op::div), {x, divisors}, dense_output(lowering)});
  return true;
}

}  // namespace

KernelPtr compile_pool(const Node& node, const Context& context) {
  if (const auto* op = node.op->as<LocalResponseNorm>())
    return make_kernel([machine = context.machine, op](Lowering& lowering) {
      return lower_local_response_norm(lowering, machine, *op);
    });
  const auto* op = node.op->as<Pooling>();
  // A higher power would soon leave float32's range.
  if (op == nullptr || op->global || node.outputs.size() > 1 || (op->kind == Pooling::Kind::lp && op->p > 2))
    return nullptr;
  return make_kernel(
      [machine = context.machine, op](Lowering& lowering) { return lower_window(lowering, machine, *op); });
}

}  // namespace plait::cpu
