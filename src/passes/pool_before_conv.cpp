// An average of pixels commutes with a convolution that maps each pixel by itself. Taken first, it leaves the
// convolution fewer pixels.
#include "ops/nn/conv.hpp"
#include "ops/nn/pool.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// With fewer filters, pooling the input's channels can cost more than the products that it saves.
constexpr int64_t fewest_filters = 64;

bool is_unpadded(const Window& window) {
  return !window.pads_to_same() && all_are(window.pads_begin, 0) && all_are(window.pads_end, 0);
}

bool maps_each_pixel(const Conv& conv, const Fact& weights) {
  const auto shape = weights.concrete_shape();
  return shape && shape->size() > 2 && (*shape)[0] / conv.groups >= fewest_filters &&
         all_are(shape->slice(2, shape->size()), 1) && all_are(conv.window.strides, 1) &&
         is_unpadded(conv.window);
}

/// Padding would count as 0 where the bias belongs.
bool shrinks_by_averages(const Pooling& pool) {
  return pool.global ||
         (is_unpadded(pool.window) && !pool.window.pads_overhang && !all_are(pool.window.strides, 1));
}

}  // namespace

Rewrites pool_before_conv() {
  const Pattern x = any(), weights = any();
  const Pattern conv = op<Conv>({x, weights});
  const Pattern pool = op<Pooling>(Pooling::Kind::average, {conv});
  const auto replace = [=](Edit& edit) -> Value* {
    if (!maps_each_pixel(edit.op<Conv>(conv), edit[weights]->fact)) return nullptr;
    if (!shrinks_by_averages(edit.op<Pooling>(pool)))
      return edit.decline("the pool is padded, or has no stride");
    std::vector<Value*> inputs = edit.node(conv).inputs;
    inputs[0] = edit.add_node(edit.root().op, {edit[x]});
    return edit.add_node(edit.node(conv).op, inputs);
  };
  return {{"pool before convolution", pool, replace}};
}

}  // namespace plait::passes
