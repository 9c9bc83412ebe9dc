// The experimental operators of ONNX's first opsets, which the old model zoo still holds.
#include "onnx/composites/experimental.hpp"

#include "onnx/composites/composites.hpp"

namespace plait::onnx {
namespace {

Value* times(const FormulaBuilder& make, Value* x, float factor) {
  return make("Mul", {x, make.number(factor, x->fact.type)});
}

Values affine(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const float alpha = node.attributes.take_or("alpha", 1.0F), beta = node.attributes.take_or("beta", 0.0F);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  return {make.sum(times(make, node.input(0), alpha), make.number(beta, node.input(0)->fact.type))};
}

Values scale_by_attribute(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const float factor = node.attributes.take_or("scale", 1.0F);
  node.require_no_attributes();
  return {times(FormulaBuilder(node), node.input(0), factor)};
}

Values image_scaler(NodeBuilder& node) {
  const auto bias = node.attributes.take_or<std::vector<float>>("bias", {0});
  Value* const scaled = scale_by_attribute(node)[0];
  const FormulaBuilder make(node);
  known_rank(scaled, "the input", 4, 4);
  require(bias.size() == 1 || may_equal(scaled->fact.shape[1], std::ssize(bias)),
          "it has {} biases for an input of shape {}", bias.size(), scaled->fact.shape);
  return {make.sum(scaled, make.unsqueeze(make.cast(node.reals(bias), scaled->fact.type), {1, 2}))};
}

Values scaled_activation(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const auto alpha = node.attributes.take_required<float>("alpha"),
             beta = node.attributes.take_required<float>("beta");
  node.require_no_attributes();
  return {scaled_around(FormulaBuilder(node), node.op_type == "ScaledTanh" ? "Tanh" : "Softplus",
                        node.input(0), alpha, beta)};
}

/// The border is left, top, right, bottom. `scale` is a height and a width, in place of the last two.
Values crop(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const auto border = node.attributes.take_required<std::vector<int64_t>>("border");
  const auto sizes = node.attributes.take_or<std::vector<int64_t>>("scale", {});
  node.require_no_attributes();
  const auto is_size = [](int64_t size) { return size >= 0 && size <= INT32_MAX; };
  require(border.size() == 4 && (sizes.empty() || sizes.size() == 2) &&
              std::ranges::all_of(border, is_size) && std::ranges::all_of(sizes, is_size),
          "it needs 4 sizes in 'border', and none or 2 in 'scale'");
  const FormulaBuilder make(node);
  Value* x = node.input(0);
  known_rank(x, "the input", 4, 4);
  if (sizes.empty())
    return {make("Pad", {x, node.integers({0, 0, -border[1], -border[0], 0, 0, -border[3], -border[2]})})};
  // Unlike a Slice, a Gather refuses what lies outside.
  for (const int64_t side : {0, 1})
    x = make("Gather", {x, make.sum(make.range(make.size(sizes[side])), make.size(border[1 - side]))},
             {{"axis", 2 + side}});
  return {x};
}

Values dynamic_slice(NodeBuilder& node) {
  node.op_type = "Slice";
  return node.emit();
}

constexpr Composite experimental_entries[] = {
    {"Affine", affine},
    {"Crop", crop},
    {"DynamicSlice", dynamic_slice},
    {"ImageScaler", image_scaler},
    {"ParametricSoftplus", scaled_activation},
    {"Scale", scale_by_attribute},
    {"ScaledTanh", scaled_activation},
};

}  // namespace

extern constinit const CompositeTable experimental_composites{experimental_entries};

Value* scaled_around(const FormulaBuilder& make, std::string_view function, Value* x, float alpha,
                     float beta) {
  return times(make, make(function, {times(make, x, beta)}), alpha);
}

}  // namespace plait::onnx
