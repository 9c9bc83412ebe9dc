// Pad as a few strided copies, in the layout that its input has.
#include "ops/movement/pad.hpp"

#include <cstring>

#include "backends/common/views.hpp"

namespace plait {
namespace {

Place fill_value(Lowering& lowering) {
  if (lowering.has(2) && lowering.input(2).size() == 1) return lowering.input(2).reshaped({}).value();
  const Tensor zero(lowering.facts()[0]->type, {});
  std::memset(zero.data(), 0, zero.bytes());
  return lowering.constant(zero);
}

/// What the `count` elements before or after `inside` along `axis` repeat.
Place repeated(const Place& inside, size_t axis, int64_t count, bool is_before, Pad::Mode mode) {
  const int64_t size = inside.shape[axis];
  if (mode == Pad::Mode::edge) return inside.sliced(axis, is_before ? 0 : size - 1, count, 0);
  if (mode == Pad::Mode::wrap) return inside.sliced(axis, is_before ? size - count : 0, count);
  return inside.sliced(axis, is_before ? count : size - 2, count, -1);
}

bool lower_pad(Lowering& lowering, Pad::Mode mode) {
  Place in = lowering.input(0);
  const Shape shape = lowering.output_shape();
  const auto pads = lowering.facts()[1]->known_integers().value();
  const auto axes =
      lowering.has(3) ? Axes(lowering.facts()[3]->known_integers().value()) : row_major(in.rank());
  Shape before(in.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = resolve_axis(axes[i], in.rank());
    const auto [least, most] = std::minmax(pads[i], pads[axes.size() + i]);
    // Left to the reference: cropping everything, and borders that go round more than once.
    if (least <= -in.shape[axis] && least < 0) return false;  // first, or the sums could overflow
    const int64_t skipped = -std::min<int64_t>(pads[i], 0),
                  kept = in.shape[axis] - skipped + std::min<int64_t>(pads[axes.size() + i], 0);
    if ((least < 0 && kept <= 0) || ((mode == Pad::Mode::reflect || mode == Pad::Mode::wrap) && most >= kept))
      return false;
    in = in.sliced(axis, skipped, kept);
    before[axis] = pads[i] + skipped;
  }

  const Place out = lowering.output(0, in.order(), Spacing::rows);
  // The part of the output that is done once the axes below `grown` have their borders.
  const auto done = [&](size_t grown) {
    Place part = out;
    for (size_t axis = grown; axis < in.rank(); ++axis)
      part = part.sliced(axis, before[axis], in.shape[axis]);
    return part;
  };
  lowering.copy(in, done(0));
  for (size_t axis = 0; axis < in.rank(); ++axis) {
    const int64_t end = before[axis] + in.shape[axis];
    for (const bool is_before : {true, false}) {
      const Place border =
          done(axis + 1).sliced(axis, is_before ? 0 : end, is_before ? before[axis] : shape[axis] - end);
      if (border.size() == 0) continue;
      lowering.copy(mode == Pad::Mode::constant
                        ? fill_value(lowering).broadcast_to(border.shape)
                        : repeated(done(axis), axis, border.shape[axis], is_before, mode),
                    border);
    }
  }
  return true;
}

}  // namespace

KernelPtr compile_pad(const Node& node) {
  const auto* op = node.op->as<Pad>();
  if (op == nullptr) return nullptr;
  return make_kernel([mode = op->mode](Lowering& lowering) { return lower_pad(lowering, mode); });
}

}  // namespace plait
