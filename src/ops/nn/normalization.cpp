#include "ops/nn/normalization.hpp"

#include <cmath>

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// The normalisations that take their statistics from x, which they see as having the shape `shape`.
struct Standardization {
  Shape shape;
  size_t axis = 0;  ///< the first of the axes that are normalised together
  Shape scale_shape, bias_shape;
  double epsilon = 0;
  bool centres = true;
};

void standardize(const Arguments& node, const Standardization& form) {
  const TensorView& x = node.input(0);
  const size_t rank = form.shape.size();
  const Strides scale_steps = stretched(form.scale_shape, form.shape),
                bias_steps = stretched(form.bias_shape, form.shape);
  const Shape row_shape = form.shape.slice(form.axis, rank);
  const Walk rows(form.shape.slice(0, form.axis), {scale_steps, bias_steps});
  const Walk within(row_shape, {scale_steps.slice(form.axis, rank), bias_steps.slice(form.axis, rank)});
  const int64_t count = element_count(row_shape);

  rows.for_each_element([&](int64_t number, const Walk::Offsets& parameters) {
    const Line row{number * count, 1, count};
    double sum = 0, squares = 0;
    for_each_value<double>(x, row, [&](double value) { sum += value; });
    const double mean = form.centres ? sum / static_cast<double>(count) : 0;
    for_each_value<double>(x, row, [&](double value) { squares += (value - mean) * (value - mean); });
    const double inverse_deviation = 1 / std::sqrt(squares / static_cast<double>(count) + form.epsilon);
    if (node.wants(1)) write(node.output(1), number, mean);
    if (node.wants(2)) write(node.output(2), number, inverse_deviation);
    if (!node.wants(0)) return;
    within.for_each_run([&](const Walk::Run& run) {
      WideBlock<double> values, scales, biases;
      load(x, run.dense.moved(row.offset), values.data());
      load(node.input(1), run.operands[0].moved(parameters[0]), scales.data());
      const bool shifts = node.has(2);
      if (shifts) load(node.input(2), run.operands[1].moved(parameters[1]), biases.data());
      for (int64_t i = 0; i < run.dense.count; ++i) {
        values[i] = (values[i] - mean) * inverse_deviation * scales[i] + (shifts ? biases[i] : 0);
      }
      store(node.output(), run.dense.moved(row.offset), values.data());
    });
  });
}

void require_one_per_channel(const Inference& node, Dim channels) {
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    const Fact& input = node.input(index);
    require(input.rank() == 1 && may_equal(input.shape[0], channels),
            "input {} has shape {}; expected [{}], one value per channel", index, input.shape, channels);
  }
}

/// Kernels compute in double, which is at least as precise as any type that this may name.
DataType take_stash_type(Attributes& attributes) {
  const auto number = attributes.take_or<int64_t>("stash_type", 1);
  const auto type = static_cast<DataType>(std::clamp<int64_t>(number, 0, INT32_MAX));
  require(is_floating(type), "attribute 'stash_type' is {}; expected a floating-point type", number);
  return type;
}

OpPtr parse_batch_norm(Attributes& attributes) {
  attributes.take<float>("momentum");  // only training uses it
  BatchNorm op;
  op.epsilon = attributes.take_or("epsilon", op.epsilon);
  return make_op(op);
}

template <class T>
OpPtr parse_trailing_norm(Attributes& attributes) {
  T op;
  op.axis = attributes.take_or("axis", op.axis);
  op.epsilon = attributes.take_or("epsilon", op.epsilon);
  [[maybe_unused]] const DataType stash_type = take_stash_type(attributes);
  if constexpr (std::is_same_v<T, LayerNorm>) op.statistics_type = stash_type;
  return make_op(op);
}

template <bool grouped>
OpPtr parse_group_norm(Attributes& attributes) {
  GroupNorm op;
  op.epsilon = attributes.take_or("epsilon", op.epsilon);
  if (grouped) {
    take_stash_type(attributes);
    op.groups = attributes.take_required<int64_t>("num_groups");
    require(op.groups >= 1, "attribute 'num_groups' is {}; expected 1 or more", op.groups);
  }
  return make_op(op);
}

constexpr OpEntry normalization_entries[] = {
    {"BatchNormalization", parse_batch_norm, 5, 5},
    {"LayerNormalization", parse_trailing_norm<LayerNorm>, 2, 3, 3},
    {"RMSNormalization", parse_trailing_norm<RmsNorm>, 2, 2},
    {"GroupNormalization", parse_group_norm<true>, 3, 3},
    {"InstanceNormalization", parse_group_norm<false>, 3, 3},
};

}  // namespace

extern constinit const OpTable normalization_ops{normalization_entries};

std::string_view BatchNorm::name() const { return "BatchNormalization"; }

void BatchNorm::infer_types(const Inference& node) const {
  require_types(node, 0, types::floats);
  node.output().type = node.input(0).type;
}

void BatchNorm::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank_at_least(x, 1, "the input");
  require_one_per_channel(node, x.rank() == 1 ? 1 : x.shape[1]);
  node.output().set_shape(x.shape);
}

void BatchNorm::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const AroundAxis around(x.rank() == 1 ? Shape{1, 1, x.size()} : x.shape, 1);
  for (int64_t channel = 0; channel < around.length; ++channel) {
    const auto parameter = [&](size_t index) { return read<double>(node.input(index), channel); };
    const double factor = parameter(1) / std::sqrt(parameter(4) + epsilon), bias = parameter(2),
                 mean = parameter(3);
    for (int64_t image = 0; image < around.outer; ++image) {
      map_values<double>(x, node.output(),
                         {(image * around.length + channel) * around.inner, 1, around.inner},
                         [&](double value) { return (value - mean) * factor + bias; });
    }
  }
}

std::string_view LayerNorm::name() const { return "LayerNormalization"; }

void LayerNorm::infer_types(const Inference& node) const {
  for (Fact& output : node.outputs) output.type = statistics_type;
  node.output().type = common_type(node, 0, types::floats);
}

void LayerNorm::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  require_broadcasts_to(node.input(1).shape, shape, "the scale");
  if (node.has(2)) require_broadcasts_to(node.input(2).shape, shape, "the bias");
  node.output().set_shape(shape);
  std::fill(shape.begin() + resolve_axis(axis, shape.size()), shape.end(), 1);
  for (Fact& statistic : node.outputs.subspan(1)) statistic.set_shape(shape);
}

void LayerNorm::compute(const Arguments& node) const {
  const Shape& shape = node.input(0).shape;
  standardize(node, {.shape = shape,
                     .axis = resolve_axis(axis, shape.size()),
                     .scale_shape = node.input(1).shape,
                     .bias_shape = node.has(2) ? node.input(2).shape : Shape(),
                     .epsilon = epsilon});
}

std::string_view RmsNorm::name() const { return "RMSNormalization"; }

void RmsNorm::infer_types(const Inference& node) const {
  require_types(node, 0, types::floats);
  node.output().type = node.input(1).type;
}

void RmsNorm::infer_shapes(const Inference& node) const {
  const Dims& shape = node.input(0).shape;
  resolve_axis(axis, shape.size());
  require_broadcasts_to(node.input(1).shape, shape, "the scale");
  node.output().set_shape(shape);
}

void RmsNorm::compute(const Arguments& node) const {
  const Shape& shape = node.input(0).shape;
  standardize(node, {.shape = shape,
                     .axis = resolve_axis(axis, shape.size()),
                     .scale_shape = node.input(1).shape,
                     .epsilon = epsilon,
                     .centres = false});
}

std::string_view GroupNorm::name() const {
  return groups == 0 ? "InstanceNormalization" : "GroupNormalization";
}

void GroupNorm::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void GroupNorm::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank_at_least(x, 2, "the input");
  const Dim channels = x.shape[1];
  require(groups == 0 || !channels.is_constant() || channels.value() % groups == 0,
          "{} channels cannot be split into {} groups", channels, groups);
  require_one_per_channel(node, channels);
  node.output().set_shape(x.shape);
}

void GroupNorm::compute(const Arguments& node) const {
  const AroundAxis around(node.input(0).shape, 1);
  const int64_t count = groups == 0 ? around.length : groups;
  const Shape per_channel{count, around.length / count, 1};
  standardize(node, {.shape = {around.outer, count, around.length / count, around.inner},
                     .axis = 2,
                     .scale_shape = per_channel,
                     .bias_shape = per_channel,
                     .epsilon = epsilon});
}

}  // namespace plait
