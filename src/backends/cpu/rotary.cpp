// The rotation of heads by the angles of their positions, or by angles that the graph has picked for each
// token.
#include "ops/nn/rotary.hpp"

#include "backends/cpu/head_places.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/rotary_by_angles.hpp"

namespace plait::cpu {
namespace {

bool lower_rotary(Lowering& lowering, const kernels::SimdTarget& simd, const Rotary& op) {
  const Shape shape = lowering.output_shape();
  const Place cosines = lowering.input(Rotary::cosines, {0, 1}, Spacing::dense);
  const Address sines = lowering.input(Rotary::sines, {0, 1}, Spacing::dense).address;
  const IntegersAt positions(lowering, Rotary::positions);
  const HeadsAt in(with_whole_rows(lowering, Rotary::x)),
      out(lowering.output(0, row_major(4), Spacing::rows));
  lowering.emit("rotary", 0, [=, &simd, &op](const Frame& frame) {
    const int64_t steps = shape[1], tokens = shape[0] * steps, pairs = cosines.shape[1];
    const TensorView numbers = positions.in(frame);
    const auto angles = [&](int64_t token) {
      return op.position(numbers, token / steps, token % steps, steps, cosines.shape[0]) * pairs;
    };
    // The tasks must not throw.
    for (int64_t token = 0; token < tokens; ++token) angles(token);
    kernels::for_runs(frame.parallel, tokens, shape[2] * shape[3],
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t token = first; token < first + count; ++token) {
                          const int64_t start = angles(token);
                          simd.rotate({{shape[2], shape[3]},
                                       in.in(frame, token / steps, token % steps),
                                       out.in(frame, token / steps, token % steps),
                                       pairs,
                                       frame.at(cosines.address) + start,
                                       frame.at(sines) + start,
                                       op.interleaved});
                        }
                      });
  });
  return true;
}

bool lower_rotary_by_angles(Lowering& lowering, const kernels::SimdTarget& simd, const RotaryByAngles& op) {
  const Shape shape = lowering.output_shape();
  const size_t last = shape.size() - 1;
  const int64_t pairs = op.pairs(lowering.facts()[RotaryByAngles::cosines]->shape.back().value());
  if (pairs == 0) return false;
  const auto broadcast_input = [&](size_t index) {
    const Place place = with_whole_rows(lowering, index);
    Shape target = shape;
    target.back() = place.shape.back();
    return place.broadcast_to(target);
  };
  const Place in = broadcast_input(RotaryByAngles::x), cosines = broadcast_input(RotaryByAngles::cosines),
              sines = broadcast_input(RotaryByAngles::sines);
  const Order order = with_innermost(in.order(), last);
  const Place out = lowering.output(0, order, Spacing::rows);

  // One call takes the heads of a token, which share their angles.
  kernels::LoopNest<4> tokens;
  kernels::LoopNest<4>::Loop heads;
  for (const int64_t axis : order.slice(0, last)) {
    const std::array strides{in.strides[axis], cosines.strides[axis], sines.strides[axis], out.strides[axis]};
    if (shape[axis] > 1 && strides[1] == 0 && strides[2] == 0) {
      tokens.add(heads.count, heads.strides);
      heads = {shape[axis], strides};
    } else {
      tokens.add(shape[axis], strides);
    }
  }
  const std::array at{in.address, cosines.address, sines.address, out.address};
  lowering.emit("rotary", 0, [=, &simd, &op, size = shape.back()](const Frame& frame) {
    kernels::for_runs(frame.parallel, tokens.count(), heads.count * size,
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t token = first; token < first + count; ++token) {
                          const auto offsets = tokens.offsets(token);
                          simd.rotate({.extent = {heads.count, size},
                                       .in = {frame.at(at[0]) + offsets[0], heads.strides[0]},
                                       .out = {frame.at(at[3]) + offsets[3], heads.strides[3]},
                                       .pairs = pairs,
                                       .cosines = frame.at(at[1]) + offsets[1],
                                       .sines = frame.at(at[2]) + offsets[2],
                                       .interleaved = op.interleaved,
                                       .second_angles = op.has_both_halves ? pairs : 0});
                        }
                      });
  });
  return true;
}

}  // namespace

KernelPtr compile_rotary(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const auto* op = node.op->as<Rotary>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_rotary(lowering, simd, *op); });
  const auto* op = node.op->as<RotaryByAngles>();
  if (op == nullptr) return nullptr;
  return make_kernel([&simd, op](Lowering& lowering) { return lower_rotary_by_angles(lowering, simd, *op); });
}

}  // namespace plait::cpu
