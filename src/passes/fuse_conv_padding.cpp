// Zeros that a Pad puts around an image become the padding of the convolution that reads it.
#include "base/checked.hpp"
#include "ops/movement/pad.hpp"
#include "ops/nn/conv.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

bool pads_with_zeros(const Node& pad) {
  return pad.op->as<Pad>()->mode == Pad::Mode::constant &&
         (pad.input(2) == nullptr || pad.input(2)->fact.known_float() == 0.0F);
}

/// The window with the node's padding added, if that only enlarges spatial axes.
std::optional<Window> widened(Window window, const Node& pad) {
  const size_t rank = pad.input(0)->fact.rank();
  const auto amounts = pad.input(1)->fact.known_integers();
  const auto axes = pad.input(3) != nullptr ? pad.input(3)->fact.known_integers() : std::vector<int64_t>();
  if (!amounts || !axes) return std::nullopt;
  if (window.auto_pad == Window::AutoPad::valid) window.pads_begin = window.pads_end = {};
  window.auto_pad = Window::AutoPad::none;
  window.pads_begin.resize(rank - 2);
  window.pads_end.resize(rank - 2);
  const size_t count = amounts->size() / 2;
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = axes->empty() ? i : resolve_axis((*axes)[i], rank);
    const int64_t begin = (*amounts)[i], end = (*amounts)[count + i];
    if (begin == 0 && end == 0) continue;
    if (axis < 2 || begin < 0 || end < 0) return std::nullopt;
    if (std::max(begin, end) > INT32_MAX) return std::nullopt;  // kernels count on a window's range
    window.pads_begin[axis - 2] = checked_add(window.pads_begin[axis - 2], begin);
    window.pads_end[axis - 2] = checked_add(window.pads_end[axis - 2], end);
  }
  return window;
}

}  // namespace

Rewrites fuse_conv_padding() {
  const Pattern x = any();
  const Pattern pad = op<Pad>({x});
  const Pattern conv = op<Conv>({pad});
  const auto replace = [=](Edit& edit) -> Value* {
    Conv fused = edit.op<Conv>(conv);
    const Window::AutoPad automatic = fused.window.auto_pad;
    if (automatic == Window::AutoPad::same_lower || automatic == Window::AutoPad::same_upper)
      return edit.decline("the convolution pads by auto_pad");
    if (!edit.result().ranked) return edit.decline("the image's rank is not known at load");
    if (!pads_with_zeros(edit.node(pad))) return edit.decline("the padding is not made of constant zeros");
    const auto window = widened(fused.window, edit.node(pad));
    if (!window) return edit.decline("the amounts are not constants that only enlarge the spatial axes");
    fused.window = *window;
    std::vector<Value*> inputs = edit.root().inputs;
    inputs[0] = edit[x];
    return edit.add(fused, inputs);
  };
  return {{"padding into convolution", conv, replace}};
}

}  // namespace plait::passes
