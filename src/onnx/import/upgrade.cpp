#include "onnx/import/upgrade.hpp"

#include <limits>
#include <numeric>
#include <utility>

#include "graph/constants.hpp"
#include "ops/nn/pool.hpp"
#include "ops/nn/resize.hpp"

namespace plait::onnx {
namespace {

using Integers = std::vector<int64_t>;

Attributes with_integer(std::string name, int64_t value) {
  Attributes attributes;
  attributes.set(std::move(name), value);
  return attributes;
}

/// Turns an optional list attribute into the input at `index`.
void move_to_input(NodeBuilder& node, std::string_view name, size_t index) {
  const auto values = node.attributes.take<Integers>(name);
  if (values && !values->empty()) node.set_input(index, node.integers(*values));
}

void append_required(NodeBuilder& node, std::string_view name) {
  node.inputs.push_back(node.integers(node.attributes.take_required<Integers>(name)));
}

/// A float attribute becomes a scalar input of the data's type.
void move_scalar_to_input(NodeBuilder& node, std::string_view name, size_t index) {
  const auto value = node.attributes.take<float>(name);
  if (value) node.set_input(index, node.scalar(*value, node.input(0)->fact.type));
}

Values optional_axes(NodeBuilder& node) {
  move_to_input(node, "axes", 1);
  return node.emit();
}

Values unsqueeze(NodeBuilder& node) {
  append_required(node, "axes");
  return node.emit();
}

Values split(NodeBuilder& node) {
  move_to_input(node, "split", 1);
  if (node.optional_input(1) == nullptr)
    node.attributes.set("num_outputs", static_cast<int64_t>(node.output_count));
  return node.emit();
}

Values slice(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  append_required(node, "starts");
  append_required(node, "ends");
  move_to_input(node, "axes", 3);
  return node.emit();
}

Values reshape(NodeBuilder& node) {
  append_required(node, "shape");
  return node.emit();
}

Values pad(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  append_required(node, "pads");
  move_scalar_to_input(node, "value", 2);
  return node.emit();
}

Values clip(NodeBuilder& node) {
  move_scalar_to_input(node, "min", 1);
  move_scalar_to_input(node, "max", 2);
  return node.emit();
}

Values top_k(NodeBuilder& node) {
  node.inputs.push_back(node.integers({node.attributes.take_required<int64_t>("k")}));
  return node.emit();
}

Values concat(NodeBuilder& node) {
  node.attributes.set("axis", node.attributes.take_or<int64_t>("axis", 1));
  return node.emit();
}

Values old_batch_norm(NodeBuilder& node) {
  node.attributes.take<int64_t>("is_test");
  require<UnsupportedError>(node.output_count == 1, "training mode is not supported");
  return node.emit();
}

/// The old form works on all the axes from `axis` on, as if they were one.
Values softmax(NodeBuilder& node) {
  Value* const x = node.input(0);
  const auto axis = node.attributes.take_or<int64_t>("axis", 1);
  // An axis that is out of range is left to the shape rule, since the node may lie in an untaken branch.
  const int64_t rank = std::ssize(x->fact.shape);
  const bool stays = axis == -1 || (x->fact.ranked && (axis >= rank - 1 || axis < -rank));
  node.attributes.set("axis", stays ? axis : -1);
  if (stays) return node.emit();
  node.inputs[0] = node.add("Flatten", {x}, with_integer("axis", axis));
  return {node.add("Reshape", {node.emit()[0], node.add("Shape", {x})}, with_integer("allowzero", 1))};
}

/// Lines the second input up with the first from `axis` on, by giving it trailing axes of size 1.
void align_second_input(NodeBuilder& node, int64_t axis) {
  const Fact& a = node.input(0)->fact;
  const Fact& b = node.input(1)->fact;
  require<UnsupportedError>(a.ranked && b.ranked, "broadcasting along an axis needs inputs of known rank");
  const size_t end = resolve_axis(axis, a.rank()) + b.rank();
  if (end >= a.rank()) return;
  Integers axes(a.rank() - end);
  std::iota(axes.begin(), axes.end(), static_cast<int64_t>(b.rank()));
  node.inputs[1] = node.add("Unsqueeze", {node.input(1), node.integers(axes)});
}

Values explicit_broadcast(NodeBuilder& node) {
  const bool broadcasts = node.attributes.take_or<int64_t>("broadcast", 0) != 0;
  const auto axis = node.attributes.take<int64_t>("axis");
  if (broadcasts && axis) align_second_input(node, *axis);
  return node.emit();
}

Values prelu(NodeBuilder& node) {
  // A list of slopes was one per channel.
  if (node.input(1)->fact.rank() == 1 && node.input(0)->fact.rank() > 2) align_second_input(node, 1);
  return node.emit();
}

/// The old nearest mode rounds down where it enlarges and up where it shrinks. This is the new mode that does
/// the same, if the scales are known and agree on one.
std::optional<std::string> equivalent_nearest_mode(const Fact& fact) {
  const Tensor scales = aligned(fact.constant);
  if (scales.type() != DataType::float32) return std::nullopt;
  const auto values = scales.values<float>();
  if (std::ranges::all_of(values, [](float scale) { return scale >= 1; })) return "floor";
  if (std::ranges::all_of(values, [](float scale) { return scale <= 1; })) return "ceil";
  return std::nullopt;
}

Values resize_by_scales(NodeBuilder& node) {
  if (const auto scales = node.attributes.take<std::vector<float>>("scales"))
    node.inputs.push_back(node.reals(*scales));
  node.require_arity(2, 2, 1);
  node.inputs.insert(node.inputs.begin() + 1, nullptr);
  const auto mode = node.attributes.take_or<std::string>("mode", "nearest");
  node.attributes.set("mode", mode == "bilinear" ? "linear" : mode);
  node.attributes.set("coordinate_transformation_mode", std::string("asymmetric"));
  const auto rounding = mode == "nearest" ? equivalent_nearest_mode(node.input(2)->fact) : "floor";
  node.attributes.set("nearest_mode", rounding.value_or("floor"));
  const Values outputs = node.emit();
  if (!rounding) amend<Resize>(outputs).rounding = Resize::Rounding::ceil_where_shrinking;
  return outputs;
}

/// Until opset 13 an input was left out by passing an empty tensor, and exporters still do that.
Values resize(NodeBuilder& node) {
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != nullptr && product(node.inputs[i]->fact.shape).is(0)) node.inputs[i] = nullptr;
  }
  return node.emit();
}

Values grid_sample(NodeBuilder& node) {
  const auto mode = node.attributes.take_or<std::string>("mode", "bilinear");
  node.attributes.set("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
  return node.emit();
}

Values roi_align(NodeBuilder& node) {
  node.attributes.set("coordinate_transformation_mode", std::string("output_half_pixel"));
  return node.emit();
}

Values dft(NodeBuilder& node) {
  node.require_arity(1, 2, 2);
  node.set_input(2, node.graph.add_constant(scalar_tensor(node.attributes.take_or<int64_t>("axis", 1))));
  return node.emit();
}

/// `auto_pad` wins over `pads`, which some converters write beside it.
Values pool(NodeBuilder& node) {
  if (const auto mode = node.attributes.take<std::string>("auto_pad")) {
    node.attributes.set("auto_pad", *mode);
    if (!mode->empty() && *mode != "NOTSET") node.attributes.take<Integers>("pads");
  }
  const Values outputs = node.emit();
  // A plug-in would not count the overhang.
  if (outputs[0]->producer->op->as<Pooling>()->window.pads_overhang) amend<Pooling>(outputs);
  return outputs;
}

Values hamming_window(NodeBuilder& node) {
  node.attributes.set("alpha", 25.0F / 46);
  node.attributes.set("beta", 21.0F / 46);
  return node.emit();
}

struct Change {
  std::string_view op_type;
  int64_t opset;  ///< the first that no longer needs `convert`
  Values (*convert)(NodeBuilder& node);
};

constexpr int64_t never = std::numeric_limits<int64_t>::max();

/// The first that applies is used.
constexpr Change changes[] = {
    {"Add", 7, explicit_broadcast},
    {"And", 7, explicit_broadcast},
    {"AveragePool", never, pool},
    {"BatchNormalization", 14, old_batch_norm},
    {"Clip", 11, clip},
    {"Concat", 4, concat},
    {"DFT", 20, dft},
    {"Div", 7, explicit_broadcast},
    {"Equal", 7, explicit_broadcast},
    {"Gemm", 7, explicit_broadcast},
    {"Greater", 7, explicit_broadcast},
    {"GridSample", 20, grid_sample},
    {"HammingWindow", 29, hamming_window},
    {"Hardmax", 13, softmax},
    {"Less", 7, explicit_broadcast},
    {"LogSoftmax", 13, softmax},
    {"LpPool", never, pool},
    {"MaxPool", never, pool},
    {"Mul", 7, explicit_broadcast},
    {"Or", 7, explicit_broadcast},
    {"PRelu", 7, prelu},
    {"Pad", 11, pad},
    {"Pow", 7, explicit_broadcast},
    {"ReduceL1", 18, optional_axes},
    {"ReduceL2", 18, optional_axes},
    {"ReduceLogSum", 18, optional_axes},
    {"ReduceLogSumExp", 18, optional_axes},
    {"ReduceMax", 18, optional_axes},
    {"ReduceMean", 18, optional_axes},
    {"ReduceMin", 18, optional_axes},
    {"ReduceProd", 18, optional_axes},
    {"ReduceSum", 13, optional_axes},
    {"ReduceSumSquare", 18, optional_axes},
    {"Reshape", 5, reshape},
    {"Resize", 11, resize_by_scales},
    {"Resize", never, resize},
    {"RoiAlign", 16, roi_align},
    {"Slice", 10, slice},
    {"Softmax", 13, softmax},
    {"Split", 18, split},
    {"Squeeze", 13, optional_axes},
    {"Sub", 7, explicit_broadcast},
    {"TopK", 10, top_k},
    {"Unsqueeze", 13, unsqueeze},
    {"Upsample", never, resize_by_scales},
    {"Xor", 7, explicit_broadcast},
};

constexpr std::pair<std::string_view, int64_t> oldest_opsets[] = {
    {"Cast", 6}, {"GRU", 7}, {"GlobalLpPool", 2}, {"LSTM", 7}, {"LpPool", 2},
    {"Pad", 2},  {"RNN", 7}, {"Scan", 8},         {"Tile", 6}, {"Upsample", 7},
};

}  // namespace

int64_t oldest_opset(std::string_view op_type) {
  for (const auto& [name, opset] : oldest_opsets) {
    if (name == op_type) return opset;
  }
  return 1;
}

std::string_view newest_name(std::string_view op_type) {
  if (op_type == "Upsample") return "Resize";
  return op_type == "Scatter" ? "ScatterElements" : op_type;
}

Values upgrade(NodeBuilder& node) {
  const std::string_view op_type = std::exchange(node.op_type, newest_name(node.op_type));
  for (const Change& change : changes) {
    if (node.source.opset < change.opset && change.op_type == op_type) return change.convert(node);
  }
  return node.emit();
}

}  // namespace plait::onnx
