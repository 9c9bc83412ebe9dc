// Resize's attributes and sizes. Its kernel is in resize_sampling.cpp.
#include "ops/nn/resize.hpp"

#include <cmath>

#include "graph/graph.hpp"
#include "ops/families.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

int64_t whole_size(double size) {
  require<LimitError>(size < 0x1p62, "the resized size {} is too large", size);
  return static_cast<int64_t>(size);
}

Dim scaled_size(Dim size, double scale) {
  require(scale > 0 && std::isfinite(scale), "a scale is {}; expected a positive number", scale);
  if (scale == std::floor(scale)) return size * whole_size(scale);
  if (!size.is_constant()) return Dim::unknown();
  // In float32, as ONNX's shape inference does it, so that 10 times 0.7 is 7.
  return whole_size(static_cast<float>(static_cast<double>(size.value()) * scale));
}

bool is_given(const Inference& node, size_t index) {
  return node.has(index) && !product(node.input(index).shape).is(0);
}

void require_list(const Fact& list, size_t count, std::string_view what) {
  require(list.rank() == 1 && may_equal(list.shape[0], static_cast<int64_t>(count)),
          "{} has shape {}; expected [{}]", what, list.shape, count);
}

OpPtr parse_resize(Attributes& attributes) {
  Resize op;
  op.mode = attributes.take_choice<Resize::Mode>("mode", {"nearest", "linear", "cubic"});
  op.rounding = attributes.take_choice<Resize::Rounding>(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  op.aspect = attributes.take_choice<Resize::Aspect>("keep_aspect_ratio_policy",
                                                     {"stretch", "not_larger", "not_smaller"});
  op.coordinates = attributes.take_choice<Resize::Coordinates>(
      "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_crop_and_resize", "tf_half_pixel_for_nn"});
  op.axes = attributes.take_axes("axes");
  op.antialias = attributes.take_flag("antialias");
  op.exclude_outside = attributes.take_flag("exclude_outside");
  op.cubic_coefficient = attributes.take_or("cubic_coeff_a", op.cubic_coefficient);
  op.extrapolation_value = attributes.take_or("extrapolation_value", op.extrapolation_value);
  return make_op(op);
}

constexpr OpEntry resize_entries[] = {{"Resize", parse_resize, 1, 4}};

}  // namespace

extern constinit const OpTable resize_ops{resize_entries};

std::string_view Resize::name() const { return "Resize"; }

InputUse Resize::input_use(size_t index) const {
  return index < 2 ? InputUse::elements : InputUse::decides_shape;
}

Axes Resize::resized_axes(size_t rank) const {
  return axes.empty() ? first_axes(rank) : resolve_distinct_axes(axes, rank);
}

PerAxis<ResizeAxis> Resize::resolve(const Shape& shape, const TensorView& scales,
                                    const TensorView& sizes) const {
  PerAxis<ResizeAxis> all;
  for (const int64_t size : shape) all.push_back({.input = size, .output = size});
  const Axes resized = resized_axes(shape.size());
  std::optional<ResizeAxis> binding;  // the axis whose scale all take, if they keep their ratio
  for (size_t i = 0; i < resized.size(); ++i) {
    ResizeAxis& axis = all[resized[i]];
    if (scales) {
      axis.numerator = read<double>(scales, i);
      axis.output = scaled_size(axis.input, axis.numerator).value();
      continue;
    }
    axis.output = read<int64_t>(sizes, i);
    require(axis.output >= 0, "the size {} is negative", axis.output);
    require(axis.input > 0 || axis.output == 0, "cannot resize the empty axis {} to size {}", resized[i],
            axis.output);
    if (axis.input == 0) continue;
    axis.numerator = static_cast<double>(axis.output);
    axis.denominator = static_cast<double>(axis.input);
    if (aspect == Aspect::stretch) continue;
    if (!binding || (axis.numerator * binding->denominator < binding->numerator * axis.denominator) ==
                        (aspect == Aspect::not_larger)) {
      binding = axis;
    }
  }
  for (size_t i = 0; binding && i < resized.size(); ++i) {
    ResizeAxis& axis = all[resized[i]];
    axis.numerator = binding->numerator;
    axis.denominator = binding->denominator;
    axis.output = whole_size(static_cast<double>(axis.input) * axis.numerator / axis.denominator + 0.5);
  }
  return all;
}

AxisUse Resize::axis_use(const AxisQuestion& question) const {
  const Inference node{question.inputs, {}};
  const Axes resized = resized_axes(question.output.rank());
  if (const auto* named = std::find(resized.begin(), resized.end(), question.axis); named != resized.end()) {
    const Tensor scales = is_given(node, 2) ? node.input(2).constant : Tensor();
    if (coordinates == Coordinates::tf_crop_and_resize || scales.size() != resized.size() ||
        read<double>(view_of(scales), named - resized.begin()) != 1) {
      return {};
    }
  }
  return question.first_input_along(question.axis);
}

void Resize::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, mode == Mode::nearest ? types::any : types::numbers, 1);
  require_types(node, 1, types::floats, 1);
  require_types(node, 2, types::only_float32, 1);
  require_types(node, 3, types::indices, 1);
}

void Resize::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank_at_least(x, 1, "the input");
  Dims shape = x.shape;
  const Axes resized = resized_axes(x.rank());
  if (coordinates == Coordinates::tf_crop_and_resize) {
    require(node.has(1), "tf_crop_and_resize needs a region of interest");
    require_list(node.input(1), 2 * resized.size(), "the region of interest");
  }
  for (const int64_t axis : resized) shape[axis] = Dim::unknown();
  const bool scales = is_given(node, 2), sizes = is_given(node, 3);
  require(scales || sizes, "neither scales nor sizes are given");
  if (scales && sizes) {
    require(!node.input(2).concrete_shape() || !node.input(3).concrete_shape(),
            "both scales and sizes are given");
    return node.output().set_shape(shape);
  }
  const Fact& list = node.input(scales ? 2 : 3);
  require_list(list, resized.size(), scales ? "the list of scales" : "the list of sizes");
  const Tensor values = known_elements(list);
  const auto concrete = x.concrete_shape();
  if (values && concrete) {
    const auto all = resolve(*concrete, scales ? view_of(values) : TensorView(), view_of(values));
    for (const int64_t axis : resized) shape[axis] = all[axis].output;
  } else if (values && scales) {
    for (size_t i = 0; i < resized.size(); ++i)
      shape[resized[i]] = scaled_size(x.shape[resized[i]], read<double>(view_of(values), i));
  } else if (const Integers wanted(list); wanted && aspect == Aspect::stretch) {
    const Dims given = wanted.sizes();
    for (size_t i = 0; i < resized.size(); ++i) shape[resized[i]] = given[i];
  }
  node.output().set_shape(shape);
}

}  // namespace plait
