// Operators that are a view, or one strided copy, once their axes are split; and those that fill a tensor.
#include "ops/movement/rearrange.hpp"

#include "backends/cpu/elements/elementwise.hpp"
#include "kernels/loops.hpp"
#include "ops/math/cast.hpp"
#include "ops/movement/generate.hpp"

namespace plait::cpu {
namespace {

/// One axis at a time, from the inside out, so that the rank grows by one at most.
bool lower_tile(Lowering& lowering) {
  Place x = lowering.input(0);
  if (x.rank() == max_rank) return false;
  const Shape target = lowering.output_shape();
  const Order order = x.order();
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t axis = order[position], repeats = target[axis] / x.shape[axis];
    if (repeats == 1) continue;
    Shape shape = x.shape;
    shape[axis] = target[axis];
    if (x.shape[axis] == 1) {
      x = x.broadcast_to(shape);
      continue;
    }
    const Place tiled = lowering.temporary(x.type, shape, order);
    x.shape.insert(axis, repeats);
    x.strides.insert(axis, 0);
    lowering.copy(x, tiled.reshaped(x.shape).value());
    x = tiled;
  }
  lowering.alias(0, x);
  return true;
}

bool lower_pixel_shuffle(Lowering& lowering, const PixelShuffle& op) {
  const Place in = lowering.input(0), out = lowering.output(0, in.order(), Spacing::dense);
  const Place &deep = op.to_space ? in : out, &wide = op.to_space ? out : in;
  const int64_t images = deep.shape[0], channels = wide.shape[1], height = deep.shape[2],
                width = deep.shape[3];
  const Place pixels = wide.reshaped({images, channels, height, op.block, width, op.block}).value();
  const Place blocks =
      op.channels_first
          ? deep.reshaped({images, channels, op.block, op.block, height, width})->permuted({0, 1, 4, 2, 5, 3})
          : deep.reshaped({images, op.block, op.block, channels, height, width})
                ->permuted({0, 3, 4, 1, 5, 2});
  op.to_space ? lowering.copy(blocks, pixels) : lowering.copy(pixels, blocks);
  return true;
}

bool lower_integer_range(Lowering& lowering) {
  const Place out = dense_output(lowering);
  const auto number = [&](size_t index) {
    return static_cast<uint64_t>(lowering.facts()[index]->known_integers().value()[0]);
  };
  lowering.emit(
      "range", 0,
      [size = out.size(), to = out.address, start = number(0), step = number(2)](const Frame& frame) {
        kernels::for_runs(frame.parallel, size, 1, [&](int64_t first, int64_t count, std::byte*) {
          uint64_t* const values = frame.at<uint64_t>(to) + first;
          const uint64_t stride = step;
          uint64_t value = start + first * step;
#pragma GCC unroll 4
          for (int64_t i = 0; i < count; ++i, value += stride) values[i] = value;
        });
      });
  return true;
}

}  // namespace

KernelPtr compile_rearrangement(const Node& node, const Context& /*context*/) {
  if (node.op->as<Range>() != nullptr && node.output()->fact.type == DataType::int64)
    return make_kernel(&lower_integer_range);
  if (node.op->as<Tile>() != nullptr) return make_kernel(&lower_tile);
  if (const auto* op = node.op->as<PixelShuffle>())
    return make_kernel([op](Lowering& lowering) { return lower_pixel_shuffle(lowering, *op); });
  if (const auto* op = node.op->as<BitCast>()) {
    return make_kernel([op](Lowering& lowering) {
      Place view = lowering.input(0);
      view.type = op->to;
      lowering.alias(0, view);
      return true;
    });
  }
  const auto* op = node.op->as<ConstantOfShape>();
  if (op == nullptr) return nullptr;
  return make_kernel([op](Lowering& lowering) {
    const Place value =
        op->value ? lowering.constant(aligned(op->value)) : scalar(lowering, DataType::float32, 0);
    lowering.alias(0, value.reshaped({})->broadcast_to(lowering.output_shape()));
    return true;
  });
}

}  // namespace plait::cpu
