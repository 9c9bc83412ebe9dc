#include "onnx/composites/composites.hpp"

#include <numeric>

#include "onnx/composites/formula_builder.hpp"
#include "onnx/import/upgrade.hpp"
#include "ops/math/cast.hpp"
#include "ops/nn/fold.hpp"
#include "ops/support/walk.hpp"

namespace plait::onnx {
namespace {

using Integers = std::vector<int64_t>;

/// A reference kernel may not allocate, so one that needs memory has it planned as a second output.
Values with_workspace(NodeBuilder& node) {
  require(node.output_count == 1, "it has {} outputs; expected 1", node.output_count);
  node.output_count = 2;
  Value* const result = upgrade(node)[0];
  result->producer->attributes = nullptr;  // it is no longer ONNX's operator, so plug-ins are not offered it
  return {result};
}

Value* mean_over(const NodeBuilder& node, Value* x, const Integers& axes) {
  return node.add("ReduceMean", {x, node.integers(axes)});
}

/// Squares overflow 16 bits.
Value* widened(const FormulaBuilder& make, Value* x) {
  return is_half(x->fact.type) ? make.cast(x, DataType::float32) : x;
}

Values mean_variance_norm(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  // Before opset 9 it was experimental, and had two flags.
  const bool is_old = node.source.opset < 9;
  const bool joins_channels = is_old && node.attributes.take_flag("across_channels");
  const bool divides = !is_old || node.attributes.take_flag("normalize_variance", true);
  const auto axes =
      node.attributes.take_or("axes", joins_channels ? Integers{0, 1, 2, 3} : Integers{0, 2, 3});
  const float epsilon = node.attributes.take_or("epsilon", 1e-9F);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x = widened(make, node.input(0));
  Value* const centred = make("Sub", {x, mean_over(node, x, axes)});
  if (!divides) return {make.cast(centred, node.input(0)->fact.type)};
  Value* const deviation = make("Sqrt", {mean_over(node, make("Mul", {centred, centred}), axes)});
  Value* const y = make("Div", {centred, make.sum(deviation, make.number(epsilon, x->fact.type))});
  return {make.cast(y, node.input(0)->fact.type)};
}

/// The statistics come from the batch, and the running ones move towards them.
Values training_batch_norm(NodeBuilder& node) {
  node.require_arity(5, 5, 3);
  const float momentum = node.attributes.take_or("momentum", 0.9F);
  const FormulaBuilder make(node);
  Value* const x = widened(make, node.input(0));
  const DataType type = x->fact.type;
  Integers axes(known_rank(x, "the input", 1, max_rank));
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, 1);
  Value* const mean = mean_over(node, x, axes);
  Value* const centred = make("Sub", {x, mean});
  Value* const variance = mean_over(node, make("Mul", {centred, centred}), axes);
  Values outputs(1);
  for (const size_t index : {3, 4}) {
    Value* const running = node.input(index);
    node.inputs[index] = make.reshape_like(index == 3 ? mean : variance, running);
    Value* const kept = make("Mul", {make.cast(running, type), make.number(momentum, type)});
    Value* const added = make("Mul", {node.input(index), make.number(1 - momentum, type)});
    outputs.push_back(make.cast(make.sum(kept, added), running->fact.type));
  }
  outputs.resize(std::exchange(node.output_count, 1));
  outputs[0] = node.emit()[0];
  return outputs;
}

/// With spatial=0 each element of a sample has parameters of its own, as if it were a channel.
Values elementwise_batch_norm(NodeBuilder& node) {
  node.require_arity(5, 5, 5);
  const FormulaBuilder make(node);
  Value* const x = node.input(0);
  node.inputs[0] = make("Flatten", {x});
  for (size_t i = 1; i < node.inputs.size(); ++i)
    node.inputs[i] = make.reshape(node.input(i), {make.size(-1)});
  return {make.reshape_like(upgrade(node)[0], x)};
}

Values batch_norm(NodeBuilder& node) {
  if (node.source.opset >= 14 && node.attributes.take_flag("training_mode")) return training_batch_norm(node);
  if (node.source.opset >= 14 || node.attributes.take_or<int64_t>("spatial", 1) != 0) return upgrade(node);
  // Before opset 7 the attribute only said how the statistics had been gathered.
  return node.source.opset >= 7 ? elementwise_batch_norm(node) : upgrade(node);
}

/// Before opset 21 the scale and the bias had one value for each group.
Values group_norm(NodeBuilder& node) {
  if (node.source.opset >= 21) return node.emit();
  node.require_arity(3, 3, 1);
  const FormulaBuilder make(node);
  const int64_t count = take_count(node.attributes, "num_groups");
  node.attributes.set("num_groups", count);
  Value *const groups = make.size(count), *const channels = make.size(node.input(0), 1);
  Value* const shape = make.list({groups, make("Div", {channels, groups})});
  for (const size_t index : {1, 2}) {
    Value* const column = make.reshape(node.input(index), {groups, make.size(1)});
    node.inputs[index] = make.reshape(make("Expand", {column, shape}), {channels});
  }
  return node.emit();
}

Values cross_entropy(NodeBuilder& node) {
  node.require_arity(2, 3, 2);
  Value* const logarithms = node.inputs[0] =
      FormulaBuilder(node)("LogSoftmax", {node.input(0)}, {{"axis", 1}});
  const size_t count = std::exchange(node.output_count, 1);
  node.op_type = "NegativeLogLikelihoodLoss";
  Values outputs = node.emit();
  outputs.resize(count, logarithms);
  return outputs;
}

Values center_crop_pad(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  const auto listed = node.attributes.take<Integers>("axes");
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value *const x = node.input(0), *const axes = listed ? node.integers(*listed) : nullptr;
  Value* sizes = make("Shape", {x});
  if (axes != nullptr) sizes = make("Gather", {sizes, axes});
  Value* const growth =
      make("Sub", {make.reshape_like(make.cast(node.input(1), DataType::int64), sizes), sizes});
  // Division towards zero leaves an odd element to the end, in cropping as in padding.
  Value* const before = make("Div", {growth, make.size(2)});
  return {make("Pad", {x, make.list({before, make("Sub", {growth, before})}), nullptr, axes})};
}

Values deformable_conv(NodeBuilder& node) {
  node.require_arity(3, 5, 1);
  const auto sampler = std::make_shared<DeformedColumns>(node.attributes);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value *const x = node.input(0), *const weights = node.input(1), *const offsets = node.input(2);
  Value* const columns = node.add(sampler, {x, weights, offsets, node.optional_input(4)});
  Value *const groups = make.size(sampler->groups), *const filters = make.size(weights, 0);
  Value* const rows = make("Div", {filters, groups});
  Value* y = make("MatMul", {make.reshape(weights, {groups, rows, make.size(columns, 2)}), columns});
  if (Value* bias = node.optional_input(3)) y = make.sum(y, make.reshape(bias, {groups, rows, make.size(1)}));
  return {make.reshape(y, {make.size(x, 0), filters, make("Shape", {offsets}, {{"start", 2}})})};
}

/// The kernel walks a few operands at once, so the first of many are contracted by themselves, keeping the
/// letters that the rest of the equation uses.
Values einsum(NodeBuilder& node) {
  constexpr size_t most = Walk::max_operands;
  if (node.inputs.size() <= most) return node.emit();
  auto equation = node.attributes.take_required<std::string>("equation");
  if (equation.find("->") == std::string::npos) {
    std::string result = "->...";
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::count(equation.begin(), equation.end(), letter) == 1) result += letter;
    }
    equation += result;
  }
  const auto terms = static_cast<size_t>(std::count(equation.begin(), equation.end(), ',')) + 1;
  require(terms == node.inputs.size(), "the equation has {} terms, but the node has {} inputs", terms,
          node.inputs.size());
  require<LimitError>(terms <= 1024, "it has {} inputs; the limit is 1024", terms);
  while (node.inputs.size() > most) {
    size_t border = 0;
    for (size_t i = 0; i < most; ++i) border = equation.find(',', i == 0 ? 0 : border + 1);
    std::string first = equation.substr(0, border), kept = "...";
    equation.erase(0, border);
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (first.find(letter) != std::string::npos && equation.find(letter) != std::string::npos)
        kept += letter;
    }
    equation.insert(0, kept);
    const auto end = node.inputs.begin() + most;
    end[-1] = FormulaBuilder(node)("Einsum", {node.inputs.begin(), end},
                                   {{"equation", first.append("->").append(kept)}});
    node.inputs.erase(node.inputs.begin(), end - 1);
  }
  node.attributes.set("equation", equation);
  return node.emit();
}

/// From opset 29, A may have any rank. Its leading axes become the rows of the older, plain form.
Values gemm(NodeBuilder& node) {
  const Fact& given = node.input(0)->fact;
  if (node.source.opset < 29 || (given.ranked && given.rank() == 2)) return upgrade(node);
  const FormulaBuilder make(node);
  Value* a = node.input(0);
  if (node.attributes.take_or<int64_t>("transA", 0) != 0 && known_rank(a, "A") > 1) {
    Integers order(given.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.end()[-2], order.back());
    a = make.transpose(a, order);
  }
  const auto as_rows = [&](Value* x) { return make("Flatten", {x}, {{"axis", -1}}); };
  const auto transposes_b = node.attributes.take_or<int64_t>("transB", 0);
  node.attributes.set("transB", transposes_b);
  Value* const shape =
      make.list({make("Shape", {a}, {{"end", -1}}), make.size(node.input(1), transposes_b != 0 ? 0 : 1)});
  node.inputs[0] = as_rows(a);
  if (Value* c = node.optional_input(2); c != nullptr && (!c->fact.ranked || c->fact.rank() > 1))
    node.inputs[2] = as_rows(make("Expand", {c, shape}));
  return {make.reshape(node.emit()[0], {shape})};
}

/// A mean is spelled as sums. Each term is divided by its element's count first, so that none overflows.
Values scatter(NodeBuilder& node) {
  const auto reduction = node.attributes.take<std::string>("reduction");
  if (reduction) node.attributes.set("reduction", *reduction == "mean" ? "add" : *reduction);
  if (reduction != "mean") return node.emit();
  node.require_arity(3, 3, 1);
  const FormulaBuilder make(node);
  const DataType type = node.input(0)->fact.type;
  require(type != DataType::boolean, "it cannot take the mean of bool");
  const DataType wide = is_floating(type)          ? DataType::float64
                        : type == DataType::uint64 ? type
                                                   : DataType::int64;
  Value *const data = make.cast(node.input(0), wide), *const updates = make.cast(node.input(2), wide);
  const auto summed = [&](Value* first, Value* terms) {
    NodeBuilder sum = node;
    sum.inputs = {first, node.input(1), terms};
    return sum.emit()[0];
  };
  const auto ones_like = [&](Value* x) { return make("Expand", {make.number(1, wide), make("Shape", {x})}); };
  Value* const counts = summed(ones_like(data), ones_like(updates));
  Attributes along = node.attributes;
  along.take<std::string>("reduction");
  Value* const divisors =
      node.add(node.op_type == "ScatterND" ? "GatherND" : "GatherElements", {counts, node.input(1)}, along);
  Value* mean = summed(make("Div", {data, counts}), make("Div", {updates, divisors}));
  if (!is_floating(type)) {
    // What the divisions have cut off is added, rounded down.
    Value* const rest =
        summed(make("Mod", {data, counts}, {{"fmod", 1}}), make("Mod", {updates, divisors}, {{"fmod", 1}}));
    mean = make.sum(mean, make("Div", {make("Sub", {rest, make("Mod", {rest, counts})}), counts}));
  }
  return {make.cast(mean, type)};
}

constexpr Composite general_entries[] = {
    {"BatchNormalization", batch_norm},
    {"CenterCropPad", center_crop_pad},
    {"DFT", with_workspace},
    {"DeformConv", deformable_conv},
    {"Det", with_workspace},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GroupNormalization", group_norm},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"Multinomial", with_workspace},
    {"STFT", with_workspace},
    {"ScatterElements", scatter},
    {"ScatterND", scatter},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};

}  // namespace

extern constinit const CompositeTable general_composites{general_entries};

Values training_dropout(NodeBuilder& node, std::optional<int64_t> seed) {
  const FormulaBuilder make(node);
  constexpr DataType wide = DataType::float64;
  Value* const x = node.input(0);
  Value* const given = node.optional_input(1) != nullptr ? node.input(1) : make.number(0.5F);
  Value* const ratio = make.reshape(
      make("Where", {node.input(2), make.cast(given, wide), make.number(0, wide)}), {node.integers({})});
  Attributes settings;
  settings.set("dtype", static_cast<int64_t>(wide));
  if (seed) settings.set("seed", static_cast<float>(*seed));
  Value* const kept = make("GreaterOrEqual", {node.add("RandomUniformLike", {x}, settings), ratio});
  Value* const share = make.cast(make("Sub", {make.number(1, wide), ratio}), x->fact.type);
  Values outputs{make("Where", {kept, make("Div", {x, share}), make.number(0, x->fact.type)}), kept};
  outputs.resize(node.output_count);
  return outputs;
}

}  // namespace plait::onnx
