// The convolutions that are not packed at load: those with computed weights, and those in three dimensions,
// which become one in two.
#include "backends/common/slides.hpp"
#include "backends/cpu/conv.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/nested_lowering.hpp"

namespace plait::cpu {
namespace {

void fill_with_zeros(Lowering& lowering, const Place& place) {
  lowering.copy(scalar(lowering, place.type, 0).broadcast_to(place.shape), place);
}

void drop_depth(std::initializer_list<Shape*> lists) {
  for (Shape* list : lists) {
    if (!list->empty()) list->erase(0);
  }
}

void drop_depth(Window& window) {
  drop_depth({&window.kernel, &window.strides, &window.dilations, &window.pads_begin, &window.pads_end});
}

/// One tap of [images, depth, channels, taps, height, width], as [images, channels, depth, height, width].
Place tap_of(const Place& unfolded, int64_t tap) {
  Place volumes = unfolded.sliced(3, tap, 1);
  volumes.shape.erase(3);
  volumes.strides.erase(3);
  return volumes.permuted({0, 2, 1, 3, 4});
}

/// The taps along the depth become channels, which is how the weights lie already.
void lower_volumes(Lowering& lowering, const kernels::Machine& machine, Conv op) {
  const Place x = lowering.input(0, channels_last(5), Spacing::rows), weights = dense_input(lowering, 1);
  const Shape &in = x.shape, &filters = weights.shape, out = lowering.output_shape();
  const kernels::Slide depth = slide_of(op.window.resolve(0, in[2], filters[2]));
  const Place unfolded =
      lowering.temporary(x.type, {in[0], out[2], in[1], depth.kernel, in[3], in[4]}, {0, 1, 4, 5, 2, 3});
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    const auto [first, last] = depth.positions_reaching(tap, out[2], in[2]);
    const Place target = tap_of(unfolded, tap);
    fill_with_zeros(lowering, target.sliced(2, 0, first));
    lowering.copy(x.sliced(2, depth.source(first, tap), last - first, depth.stride),
                  target.sliced(2, first, last - first));
    fill_with_zeros(lowering, target.sliced(2, last, out[2] - last));
  }
  std::vector<Place> inputs{
      unfolded.reshaped({in[0] * out[2], in[1] * depth.kernel, in[3], in[4]}).value(),
      weights.reshaped({filters[0], filters[1] * depth.kernel, filters[3], filters[4]}).value()};
  if (lowering.has(2)) inputs.push_back(lowering.input(2));
  NestedLowering images(lowering, inputs, {out[0] * out[2], out[1], out[3], out[4]});
  drop_depth(op.window);
  lower_computed(images, machine, op);
  lowering.alias(
      0, images.result().reshaped({out[0], out[2], out[1], out[3], out[4]})->permuted({0, 2, 1, 3, 4}));
}

/// The taps along the depth become filters, and their results are then added where they fall. A group's
/// filters are ordered by tap, so that each sum reads whole runs of channels.
void lower_volumes(Lowering& lowering, const kernels::Machine& machine, ConvTranspose op) {
  const Place x = lowering.input(0, channels_last(5), Spacing::rows), weights = lowering.input(1);
  const Place result = lowering.output(0, channels_last(5), Spacing::rows);
  const Shape &in = x.shape, &filters = weights.shape, &out = result.shape;
  const kernels::Slide depth = slide_of(op.resolve(0, in[2], filters[2]));
  const Place by_tap = copied(lowering, weights.permuted({0, 2, 1, 3, 4}), {0, 3, 4, 1, 2});
  NestedLowering images(
      lowering,
      {x.permuted({0, 2, 1, 3, 4}).reshaped({in[0] * in[2], in[1], in[3], in[4]}).value(),
       by_tap.reshaped({filters[0], depth.kernel * filters[1], filters[3], filters[4]}).value()},
      {in[0] * in[2], out[1] * depth.kernel, out[3], out[4]});
  drop_depth(op.window);
  drop_depth({&op.output_padding, &op.output_shape});
  lower_computed(images, machine, op);
  // Both as [images, groups, taps, filters, depth, height, width].
  const Place unfolded = images.result()
                             .reshaped({in[0], in[2], op.groups, depth.kernel, filters[1], out[3], out[4]})
                             ->permuted({0, 2, 3, 4, 1, 5, 6});
  const Place sums = result.reshaped({out[0], op.groups, 1, filters[1], out[2], out[3], out[4]}).value();
  const Place start =
      lowering.has(2) ? lowering.input(2).reshaped({out[1], 1, 1, 1}).value() : scalar(lowering, x.type, 0);
  lowering.copy(start.broadcast_to(out), result);
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    const auto [first, last] = depth.positions_reaching(tap, in[2], out[2]);
    const Place target = sums.sliced(4, depth.source(first, tap), last - first, depth.stride);
    emit_elements(lowering, {arithmetic_loop(*machine.simd, kernels::Elementwise::Op::add),
                             {target, unfolded.sliced(2, tap, 1).sliced(4, first, last - first)},
                             target});
  }
}

template <class Convolution>
KernelPtr convolution_kernel(const kernels::Machine& machine, const Convolution* op) {
  return make_kernel([machine, op](Lowering& lowering) {
    const Place x = lowering.input(0), weights = lowering.input(1);
    // Each tap along the depth is a step of the plan.
    constexpr int64_t deepest_kernel = 64;
    if (x.size() == 0 || weights.size() == 0 || x.rank() > 5 ||
        (x.rank() == 5 && weights.shape[2] > deepest_kernel))
      return false;
    x.rank() == 5 ? lower_volumes(lowering, machine, *op) : lower_computed(lowering, machine, *op);
    return true;
  });
}

}  // namespace

Address padded_bias(Lowering& lowering, int64_t groups, int64_t padded) {
  const Place bias = lowering.temporary(DataType::float32, {groups, padded}, {0, 1});
  fill_with_zeros(lowering, bias);
  if (lowering.has(2)) {
    const Place given = lowering.input(2);
    const int64_t run = given.size() / groups;
    lowering.copy(given.reshaped({groups, run}).value(), bias.sliced(1, 0, run));
  }
  return bias.address;
}

KernelPtr compile_computed_conv(const Node& node, const Context& context) {
  if (const auto* op = node.op->as<Conv>()) return convolution_kernel(context.machine, op);
  if (const auto* op = node.op->as<ConvTranspose>()) return convolution_kernel(context.machine, op);
  return nullptr;
}

}  // namespace plait::cpu
