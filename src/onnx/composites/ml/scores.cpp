#include "onnx/composites/ml/scores.hpp"

#include <numbers>

#include "graph/constants.hpp"
#include "ops/support/rules.hpp"
#include "ops/text/on_strings.hpp"

namespace plait::onnx {
namespace {

/// A score that is zero stays so, and the others share 1.
Value* softmax_but_zeros(const FormulaBuilder& make, Value* scores) {
  const DataType type = scores->fact.type;
  Value* const is_zero = make("LessOrEqual", {make("Abs", {scores}), make.number(1e-7F, type)});
  Value* const shares = make("Softmax", {make("Where", {is_zero, make.number(-INFINITY, type), scores})});
  return make("Where", {is_zero, make.number(0, type), shares});
}

/// By Winitzki's approximation of the inverse error function, as in ONNX's reference and onnxruntime.
Value* probit(const FormulaBuilder& make, Value* scores) {
  const auto number = [&](float value) { return make.number(value, scores->fact.type); };
  constexpr float a = 0.147F;
  Value* const x = make("Sub", {make("Mul", {scores, number(2)}), number(1)});
  Value* const log = make("Log", {make("Mul", {make("Sub", {number(1), x}), make.sum(number(1), x)})});
  Value* const v = make.sum(number(2 / (std::numbers::pi_v<float> * a)), make("Mul", {log, number(0.5F)}));
  Value* const root = make("Sqrt", {make("Sub", {make("Mul", {v, v}), make("Div", {log, number(a)})})});
  Value* const size = make("Sqrt", {make("Mul", {make("Abs", {make("Sub", {root, v})}), number(2)})});
  return make("Mul", {make("Sign", {x}), size});
}

Value* labels_at(const NodeBuilder& node, Value* positions, const Tensor& labels) {
  return node.add("Gather", {node.graph.add_constant(labels), positions});
}

Values as_wanted(const NodeBuilder& node, Value* labels, Value* scores) {
  Values outputs{labels, FormulaBuilder(node).cast(scores, DataType::float32)};
  outputs.resize(node.output_count);
  return outputs;
}

}  // namespace

Value* feature_rows(const NodeBuilder& node, DataType type) {
  const FormulaBuilder make(node);
  Value* const x = node.input(0);
  require(types::numbers.contains(x->fact.type), "the input has type {}; expected a numeric type",
          x->fact.type);
  if (x->fact.ranked) known_rank(x, "the input", 1, 2);
  return make.cast(x->fact.ranked && x->fact.rank() == 2 ? x : make("Flatten", {x}, {{"axis", -1}}), type);
}

Tensor take_labels(Attributes& attributes, std::string_view integers, std::string_view strings) {
  const auto numbers = attributes.take_or<std::vector<int64_t>>(integers, {});
  const auto names = attributes.take_or<std::vector<std::string>>(strings, {});
  require(numbers.empty() != names.empty(), "it needs either '{}' or '{}'", integers, strings);
  return names.empty() ? list_tensor(numbers) : string_list(names);
}

Value* matrix_of(const NodeBuilder& node, const Reals& values, int64_t rows, std::string_view attribute) {
  require(rows > 0 && !values.empty() && values.size() % rows == 0,
          "attribute '{}' has {} values, which do not fill {} rows", attribute, values.size(), rows);
  return node.graph.add_constant(with_shape(list_tensor(values), {rows, std::ssize(values) / rows}));
}

Transform take_transform(Attributes& attributes) {
  return attributes.take_choice<Transform>("post_transform",
                                           {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Value* transformed(const FormulaBuilder& make, Value* scores, Transform transform) {
  if (transform == Transform::softmax) return make("Softmax", {scores});
  if (transform == Transform::logistic) return make("Sigmoid", {scores});
  if (transform == Transform::softmax_zero) return softmax_but_zeros(make, scores);
  return transform == Transform::probit ? probit(make, scores) : scores;
}

Value* best_labels(const NodeBuilder& node, Value* scores, const Tensor& labels) {
  return labels_at(node, FormulaBuilder(node)("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}}), labels);
}

// In these two the labels come last: strings end a segment, and the scores belong to the one before.
Values classified(const NodeBuilder& node, Value* scores, const Tensor& labels, Transform transform) {
  Value* const shown = transformed(FormulaBuilder(node), scores, transform);
  return as_wanted(node, best_labels(node, scores, labels), shown);
}

Values classified_by_one(const NodeBuilder& node, Value* score, const Tensor& labels, Transform transform,
                         bool is_probability) {
  const FormulaBuilder make(node);
  const DataType type = score->fact.type;
  is_probability = is_probability && transform != Transform::logistic;
  Value* const other = is_probability ? make("Sub", {make.number(1, type), score}) : make("Neg", {score});
  Value* both = make("Concat", {other, score}, {{"axis", 1}});
  // onnxruntime applies no softmax to such a pair, and converters count on that.
  if (transform == Transform::logistic || transform == Transform::probit)
    both = transformed(make, both, transform);
  Value* const is_second =
      make("Greater", {make("Squeeze", {score, make.size(1)}), make.number(is_probability ? 0.5F : 0, type)});
  return as_wanted(node, labels_at(node, make.cast(is_second, DataType::int64), labels), both);
}

Value* regressed(const FormulaBuilder& make, Value* scores, int64_t targets, Transform transform) {
  return make.cast(
      targets > 1 || transform == Transform::probit ? transformed(make, scores, transform) : scores,
      DataType::float32);
}

Value* squared_distances(const FormulaBuilder& make, Value* a, Value* b) {
  constexpr DataType wide = DataType::float64;
  // Measured from the first of `b`, so that a large offset which all share cancels exactly.
  Value* const first = make.cast(make.slice(b, 0, make.size(0), make.size(1)), wide);
  Value* const is_finite = make("Less", {make("Abs", {first}), make.number(INFINITY, wide)});
  Value* const origin =
      make("ReduceSum", {make("Where", {is_finite, first, make.number(0, wide)}), make.size(0)});
  a = make("Sub", {make.cast(a, wide), origin});
  b = make.transpose(make("Sub", {make.cast(b, wide), origin}), {1, 0});
  Value* const norms =
      make.sum(make("ReduceSumSquare", {a, make.size(1)}), make("ReduceSumSquare", {b, make.size(0)}));
  Value* const products = make("MatMul", {a, make("Mul", {b, make.number(-2, wide)})});
  return make("Max", {make.sum(norms, products), make.number(0, wide)});
}

}  // namespace plait::onnx
