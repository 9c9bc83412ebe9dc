// Layer and RMS normalisation as exporters spell them. The core becomes a norm with a scale of ones, which
// then takes in the scale and the bias that follow, where there are any.
#include <algorithm>
#include <numeric>

#include "ops/math/reduce.hpp"
#include "ops/movement/movement.hpp"
#include "ops/nn/normalization.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

// The ones have to be stored, and a file can declare any size.
constexpr int64_t max_normalized_elements = int64_t{1} << 20;

Pattern mean(const Pattern& x) { return op<Reduce>(Reduce::Kind::mean, {x}); }

/// Which axes the node reduces, if it keeps them; otherwise none.
PerAxis<bool> reduced_axes(const Node& node) {
  const Reduce& reduce = *node.op->as<Reduce>();
  const auto axes = node.input(1) != nullptr ? node.input(1)->fact.known_integers() : std::vector<int64_t>();
  if (!axes || !reduce.keep_dims || !node.input(0)->fact.ranked) return {};
  return reduce.reduced_axes(*axes, node.input(0)->fact.rank());
}

bool is_all_ones(const Fact& fact) {
  if (fact.constant.type() != DataType::float32) return false;
  const Tensor tensor = aligned(fact.constant);
  const auto values = tensor.values<float>();
  return std::all_of(values.begin(), values.end(), [](float value) { return value == 1; });
}

Tensor ones_of(const Shape& shape) {
  Tensor ones(DataType::float32, shape);
  std::ranges::fill(ones.values<float>(), 1.0F);
  return ones;
}

/// `x` over the root of a mean square plus an epsilon.
Pattern over_root(const Pattern& x, const Pattern& mean_square, const Pattern& epsilon) {
  const Pattern root = sqrt(mean_square + epsilon);
  return either({x / root, x * either({op<Unary>(Unary::Kind::reciprocal, {root}), 1.0 / root})});
}

Rewrite fuse_rms_core() {
  const Pattern x = any(), epsilon = scalar(), mean_square = mean(either({pow(x, 2.0), x * x}));
  const auto replace = [=](Edit& edit) -> Value* {
    const PerAxis<bool> reduced = reduced_axes(edit.node(mean_square));
    if (std::count(reduced.begin(), reduced.end(), true) != 1 || !reduced.back() ||
        edit.result().type != DataType::float32)
      return nullptr;
    const Dim size = edit[x]->fact.shape.back();
    if (!size.is_constant() || size.value() > max_normalized_elements)
      return edit.decline("it is over the size {}; expected a constant of at most {}", size,
                          max_normalized_elements);
    RmsNorm norm;
    norm.epsilon = edit.scalar(epsilon);
    return edit.add(norm, {edit[x], edit.constant(ones_of({size.value()}))});
  };
  return {"RMS norm", over_root(x, mean_square, epsilon), replace};
}

Rewrite scale_into_rms_norm() {
  const Pattern x = any(), scale = constant(), operand = constant(), norm = op<RmsNorm>({x, scale});
  const auto replace = [=](Edit& edit) -> Value* {
    if (!is_all_ones(edit[scale]->fact) || edit[operand]->fact.shape != edit[scale]->fact.shape)
      return nullptr;
    return edit.add(edit.op<RmsNorm>(norm), {edit[x], edit[operand]});
  };
  return {"scale into RMS norm", norm * operand, replace};
}

Rewrite fuse_core() {
  const Pattern x = any(), epsilon = scalar();
  const Pattern average = mean(x);
  // Some models subtract the mean once, and some again for the variance.
  const Pattern centred = x - average, deviation = x - average;
  const Pattern variance = mean(either({pow(deviation, 2.0), deviation * deviation}));

  const auto replace = [=](Edit& edit) -> Value* {
    const PerAxis<bool> reduced = reduced_axes(edit.node(average));
    const auto count = static_cast<size_t>(std::count(reduced.begin(), reduced.end(), true));
    const bool are_last = std::is_sorted(reduced.begin(), reduced.end());
    if (count == 0 || reduced != reduced_axes(edit.node(variance)))
      return edit.decline("the mean and the variance do not reduce and keep the same constant axes");
    if (!are_last && count > 1) return edit.decline("it is over several axes that are not the last");
    const size_t first = std::find(reduced.begin(), reduced.end(), true) - reduced.begin();
    Fact row = edit[x]->fact;
    row.set_shape(row.shape.slice(first, first + count));
    const auto shape = row.concrete_shape();
    if (!shape || element_count(*shape) > max_normalized_elements)
      return edit.decline("it is over the sizes {}; expected constants, with at most {} elements", row.shape,
                          max_normalized_elements);
    const Tensor ones = ones_of(*shape);
    LayerNorm norm;
    norm.axis = -static_cast<int64_t>(count);
    norm.epsilon = edit.scalar(epsilon);
    if (are_last) return edit.add(norm, {edit[x], edit.constant(ones)});
    // One inner axis, such as the channels of an image, changes places with the last and back.
    Transpose exchange;
    exchange.perm.resize(reduced.size());
    std::iota(exchange.perm.begin(), exchange.perm.end(), 0);
    std::swap(exchange.perm[first], exchange.perm.back());
    return edit.add(exchange, {edit.add(norm, {edit.add(exchange, {edit[x]}), edit.constant(ones)})});
  };
  return {.name = "layer norm",
          .match = over_root(centred, variance, epsilon),
          .replace = replace,
          .most_flaws = 1};
}

}  // namespace

Rewrites fuse_layer_norm() {
  const Pattern x = any(), scale = constant(), operand = constant();
  const Pattern norm = op<LayerNorm>({x, scale});
  const auto has_room = [=](const Edit& edit) {
    return edit.node(norm).input(2) == nullptr && edit.result().type == DataType::float32 &&
           edit[operand]->fact.shape == edit[scale]->fact.shape;
  };
  const auto take_scale = [=](Edit& edit) -> Value* {
    if (!has_room(edit) || !is_all_ones(edit[scale]->fact)) return nullptr;
    return edit.add(edit.op<LayerNorm>(norm), {edit[x], edit[operand]});
  };
  const auto take_bias = [=](Edit& edit) -> Value* {
    if (!has_room(edit)) return nullptr;
    return edit.add(edit.op<LayerNorm>(norm), {edit[x], edit[scale], edit[operand]});
  };
  return {fuse_core(),
          fuse_rms_core(),
          scale_into_rms_norm(),
          {"scale into layer norm", norm * operand, take_scale},
          {"bias into layer norm", norm + operand, take_bias}};
}

}  // namespace plait::passes
