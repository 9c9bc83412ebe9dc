// The operators of ai.onnx.ml that prepare numeric features.
#include <cmath>

#include "graph/constants.hpp"
#include "onnx/composites/composites.hpp"
#include "onnx/composites/ml/scores.hpp"

namespace plait::onnx {
namespace {

/// One value for all features, or one for each. The result must not grow by broadcasting.
Value* per_feature(const NodeBuilder& node, const Tensor& values, std::string_view what) {
  const Fact& x = node.input(0)->fact;
  require(values.size() == 1 ||
              (values.size() > 1 && (!x.ranked || (x.rank() > 0 && may_equal(x.dim(-1), values.shape()[0])))),
          "it has {} {} for an input of shape {}", values.size(), what, x.shape);
  return node.graph.add_constant(values.size() == 1 ? with_shape(values, {}) : values);
}

Values scaler(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const auto offsets = node.attributes.take_or<Reals>("offset", {0}),
             scales = node.attributes.take_or<Reals>("scale", {1});
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const DataType type = node.input(0)->fact.type == DataType::float64 ? DataType::float64 : DataType::float32;
  Value* const centred = make("Sub", {make.cast(node.input(0), type),
                                      make.cast(per_feature(node, list_tensor(offsets), "offsets"), type)});
  return {make.cast(make("Mul", {centred, make.cast(per_feature(node, list_tensor(scales), "scales"), type)}),
                    DataType::float32)};
}

Values imputer(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Attributes& attributes = node.attributes;
  const Tensor reals = list_tensor(attributes.take_or<Reals>("imputed_value_floats", {}));
  const Tensor integers = list_tensor(attributes.take_or<std::vector<int64_t>>("imputed_value_int64s", {}));
  const float missing_real = attributes.take_or("replaced_value_float", 0.0F);
  const auto missing_integer = attributes.take_or<int64_t>("replaced_value_int64", 0);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x = node.input(0);
  const bool is_real = is_floating(x->fact.type);
  Value* const missing = make.cast(
      node.graph.add_constant(is_real ? scalar_tensor(missing_real) : scalar_tensor(missing_integer)),
      x->fact.type);
  Value* const is_missing =
      is_real && std::isnan(missing_real) ? make("IsNaN", {x}) : make("Equal", {x, missing});
  return {make(
      "Where",
      {is_missing,
       make.cast(per_feature(node, is_real ? reals : integers, "imputed values of its type"), x->fact.type),
       x})};
}

Values binarizer(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const float threshold = node.attributes.take_or("threshold", 0.0F);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const DataType type = node.input(0)->fact.type, compared = is_floating(type) ? type : DataType::float64;
  return {make.cast(make("Greater", {make.cast(node.input(0), compared), make.number(threshold, compared)}),
                    type)};
}

Values normalizer(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const auto power = node.attributes.take_choice<int64_t>("norm", {"MAX", "L1", "L2"});
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x = make.cast(node.input(0), DataType::float32);
  if (power > 0) return {make("LpNormalization", {x}, {{"p", power}})};
  Value* const largest = make("ReduceMax", {x, make.size(-1)});
  return {
      make("Div", {x, make("Where", {make("Equal", {largest, make.number(0)}), make.number(1), largest})})};
}

Values array_feature_extractor(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x = node.input(0);
  Value* const picked = make("Gather", {x, make.reshape(node.input(1), {make.size(-1)})}, {{"axis", -1}});
  return {known_rank(x, "the input") == 1 ? make.unsqueeze(picked, {0}) : picked};
}

/// Each input is cut or filled up to its stated width.
Values feature_vectorizer(NodeBuilder& node) {
  const auto widths = node.attributes.take_required<std::vector<int64_t>>("inputdimensions");
  node.require_arity(widths.size(), widths.size(), 1);
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Values parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    require(widths[i] >= 0, "attribute 'inputdimensions' holds {}", widths[i]);
    Value* x = make.cast(node.input(i), DataType::float32);
    x = make("Flatten", {x}, {{"axis", known_rank(x, "an input", 1, max_rank) > 1 ? 1 : 0}});
    parts.push_back(make("Pad", {x, make.list({node.integers({0, 0, 0}),
                                               make("Sub", {make.size(widths[i]), make.size(x, 1)})})}));
  }
  return {make("Concat", parts, {{"axis", 1}})};
}

constexpr Composite feature_entries[] = {
    {"ArrayFeatureExtractor", array_feature_extractor},
    {"Binarizer", binarizer},
    {"FeatureVectorizer", feature_vectorizer},
    {"Imputer", imputer},
    {"Normalizer", normalizer},
    {"Scaler", scaler},
};

}  // namespace

extern constinit const CompositeTable feature_composites{feature_entries, ml_domain};

}  // namespace plait::onnx
