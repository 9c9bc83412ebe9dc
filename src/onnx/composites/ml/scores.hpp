// What the models of ai.onnx.ml share: rows of features going in, and labels and scores coming out.
#pragma once

#include "onnx/composites/formula_builder.hpp"

namespace plait::onnx {

using Reals = std::vector<float>;

/// The node's only input as [rows, features] of that type. A list is one row.
Value* feature_rows(const NodeBuilder& node, DataType type = DataType::float32);

/// The one of these two attributes that is there, as a list of int64 or of strings.
Tensor take_labels(Attributes& attributes, std::string_view integers, std::string_view strings);

/// A constant of so many rows. Throws Invalid unless the values fill them.
Value* matrix_of(const NodeBuilder& node, const Reals& values, int64_t rows, std::string_view attribute);

/// In the order of TreeEnsemble's numbers.
enum class Transform { none, softmax, logistic, softmax_zero, probit };

Transform take_transform(Attributes& attributes);

/// Of [rows, scores].
Value* transformed(const FormulaBuilder& make, Value* scores, Transform transform);

/// The label of each row's highest score, or of the first of several.
Value* best_labels(const NodeBuilder& node, Value* scores, const Tensor& labels);

/// A classifier's two outputs, from a score for each class.
Values classified(const NodeBuilder& node, Value* scores, const Tensor& labels, Transform transform);

/// The same from one score for the second of two classes. If it `is_probability`, the first class has the
/// rest of 1, and otherwise its negative.
Values classified_by_one(const NodeBuilder& node, Value* score, const Tensor& labels, Transform transform,
                         bool is_probability);

/// A regressor's output. As in onnxruntime, a single target is transformed only by PROBIT.
Value* regressed(const FormulaBuilder& make, Value* scores, int64_t targets, Transform transform);

/// Of each row of `a` to each of `b`. It is float64, in which the terms of the expanded square cancel safely.
Value* squared_distances(const FormulaBuilder& make, Value* a, Value* b);

}  // namespace plait::onnx
