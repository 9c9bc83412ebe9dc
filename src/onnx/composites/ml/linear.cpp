// The linear models and support vector machines of ai.onnx.ml, as matrix products.
#include <numeric>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/ml/scores.hpp"
#include "ops/ml/pairs.hpp"

namespace plait::onnx {
namespace {

/// x times the transpose of `rows`.
Value* dot_rows(const FormulaBuilder& make, Value* x, Value* rows) {
  return make("MatMul", {x, make.transpose(rows, {1, 0})});
}

Value* linear_scores(NodeBuilder& node, int64_t count, const Reals& intercepts) {
  const FormulaBuilder make(node);
  const auto weights = node.attributes.take_required<Reals>("coefficients");
  node.require_no_attributes();
  require(intercepts.empty() || std::ssize(intercepts) == count, "it has {} intercepts; expected {}",
          intercepts.size(), count);
  return make.sum(dot_rows(make, feature_rows(node), matrix_of(node, weights, count, "coefficients")),
                  intercepts.empty() ? nullptr : node.reals(intercepts));
}

Values linear_regressor(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const int64_t targets = take_count(node.attributes, "targets", 1);
  const Transform transform = take_transform(node.attributes);
  Value* const scores = linear_scores(node, targets, node.attributes.take_or<Reals>("intercepts", {}));
  return {regressed(FormulaBuilder(node), scores, targets, transform)};
}

Values linear_classifier(NodeBuilder& node) {
  node.require_arity(1, 1, 2);
  const Tensor labels = take_labels(node.attributes, "classlabels_ints", "classlabels_strings");
  const Transform transform = take_transform(node.attributes);
  node.attributes.take<int64_t>("multi_class");  // how it was trained
  const auto intercepts = node.attributes.take_or<Reals>("intercepts", {});
  if (labels.size() == 2 && intercepts.size() == 1) {
    Value* const score = linear_scores(node, 1, intercepts);
    Values outputs = classified_by_one(node, score, labels, transform, false);
    // Here onnxruntime gives the first class the rest of 1, though the label still follows the sign.
    if (outputs.size() > 1 && transform != Transform::logistic)
      outputs[1] = classified_by_one(node, score, labels, transform, true)[1];
    return outputs;
  }
  return classified(node, linear_scores(node, labels.shape()[0], intercepts), labels, transform);
}

class SvmKernel {
 public:
  explicit SvmKernel(Attributes& attributes)
      : kind_(attributes.take_choice<Kind>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        parameters_(attributes.take_or<Reals>("kernel_params", {})) {
    if (parameters_.empty()) parameters_.resize(3);
    require(parameters_.size() == 3, "attribute 'kernel_params' has {} values; expected 3",
            parameters_.size());
  }

  /// Between each row of x and each vector.
  Value* operator()(const FormulaBuilder& make, Value* x, Value* vectors) const {
    const float gamma = parameters_[0], constant = parameters_[1], degree = parameters_[2];
    if (kind_ == Kind::radial)
      return make("Exp", {make("Mul", {make.cast(squared_distances(make, x, vectors), DataType::float32),
                                       make.number(-gamma)})});
    Value* const products = dot_rows(make, x, vectors);
    if (kind_ == Kind::linear) return products;
    Value* const shifted = make.sum(make("Mul", {products, make.number(gamma)}), make.number(constant));
    return kind_ == Kind::sigmoid ? make("Tanh", {shifted}) : make("Pow", {shifted, make.number(degree)});
  }

 private:
  enum class Kind { linear, polynomial, radial, sigmoid };

  Kind kind_;
  Reals parameters_;
};

Values svm_regressor(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Attributes& attributes = node.attributes;
  const SvmKernel kernel(attributes);
  const auto count = attributes.take_or<int64_t>("n_supports", 0);
  const auto vectors = attributes.take_or<Reals>("support_vectors", {}),
             weights = attributes.take_required<Reals>("coefficients"),
             offsets = attributes.take_required<Reals>("rho");
  const bool is_one_class = attributes.take_flag("one_class");
  const Transform transform = take_transform(attributes);
  node.require_no_attributes();
  require(offsets.size() == 1, "attribute 'rho' has {} values; expected 1", offsets.size());
  const FormulaBuilder make(node);
  Value* x = feature_rows(node);
  if (count != 0) x = kernel(make, x, matrix_of(node, vectors, count, "support_vectors"));
  Value* const score =
      make.sum(dot_rows(make, x, matrix_of(node, weights, 1, "coefficients")), node.reals(offsets));
  if (is_one_class)
    return {make("Where", {make("Greater", {score, make.number(0)}), make.number(1), make.number(-1)})};
  return {regressed(make, score, 1, transform)};
}

/// The vectors lie class by class, and `weights` has a row for each of the other classes.
Value* pair_decisions(const NodeBuilder& node, Value* similarities, Value* weights,
                      const std::vector<int64_t>& counts) {
  const FormulaBuilder make(node);
  const int64_t classes = std::ssize(counts);
  Values sums;
  int64_t start = 0;
  for (const int64_t count : counts) {
    const auto own = [&](Value* all) {
      return make.slice(all, 1, make.size(start), make.size(start + count));
    };
    sums.push_back(dot_rows(make, own(similarities), own(weights)));
    start += count;
  }
  std::vector<int64_t> of_first, of_second;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) {
      of_first.push_back(first * (classes - 1) + second - 1);
      of_second.push_back(second * (classes - 1) + first);
    }
  }
  Value* const all = make("Concat", sums, {{"axis", 1}});
  return make.sum(make("Gather", {all, node.integers(of_first)}, {{"axis", 1}}),
                  make("Gather", {all, node.integers(of_second)}, {{"axis", 1}}));
}

Values svm_classifier(NodeBuilder& node) {
  node.require_arity(1, 1, 2);
  Attributes& attributes = node.attributes;
  const SvmKernel kernel(attributes);
  const Tensor labels = take_labels(attributes, "classlabels_ints", "classlabels_strings");
  const Transform transform = take_transform(attributes);
  const auto counts = attributes.take_or<std::vector<int64_t>>("vectors_per_class", {});
  const auto vectors = attributes.take_or<Reals>("support_vectors", {}),
             weights = attributes.take_required<Reals>("coefficients");
  const auto offsets = attributes.take_required<Reals>("rho"),
             slopes = attributes.take_or<Reals>("prob_a", {}),
             shifts = attributes.take_or<Reals>("prob_b", {});
  node.require_no_attributes();
  const FormulaBuilder make(node);
  const int64_t classes = labels.shape()[0];
  if (counts.empty()) {
    require(!offsets.empty(), "attribute 'rho' is empty");
    Value* const scores =
        dot_rows(make, feature_rows(node), matrix_of(node, weights, classes, "coefficients"));
    return classified(node, make.sum(scores, make.number(offsets[0])), labels, transform);
  }

  const size_t pairs = classes * (classes - 1) / 2;
  require(std::ssize(counts) == classes && offsets.size() == pairs,
          "it has {} classes, but {} counts of vectors and {} values of 'rho'", classes, counts.size(),
          offsets.size());
  require(slopes.size() == shifts.size() && (slopes.empty() || slopes.size() == pairs),
          "'prob_a' and 'prob_b' need {} values each", pairs);
  for (const int64_t count : counts)
    require(count >= 0 && count <= std::ssize(weights), "a class cannot have {} vectors", count);
  const int64_t total = std::reduce(counts.begin(), counts.end());
  Value* const by_class = matrix_of(node, weights, classes - 1, "coefficients");
  require(by_class->fact.shape[1].is(total), "it has {} coefficients; expected {} for each of {} vectors",
          weights.size(), classes - 1, total);
  Value* const similarities =
      kernel(make, feature_rows(node), matrix_of(node, vectors, total, "support_vectors"));
  Value* const decisions =
      make.sum(pair_decisions(node, similarities, by_class, counts), node.reals(offsets));
  Value* scores =
      classes == 2 ? make("Concat", {make("Neg", {decisions}), decisions}, {{"axis", 1}}) : decisions;
  if (!slopes.empty()) {
    Value* const logits =
        make("Neg", {make.sum(make("Mul", {decisions, node.reals(slopes)}), node.reals(shifts))});
    scores = node.add_node(make_pair_coupling(classes), {make("Sigmoid", {logits})}, 2)[0];
  }
  scores = transformed(make, scores, transform);
  Values outputs{best_labels(node, make(make_pair_votes(classes), {decisions}), labels), scores};
  outputs.resize(node.output_count);
  return outputs;
}

constexpr Composite linear_entries[] = {
    {"LinearClassifier", linear_classifier},
    {"LinearRegressor", linear_regressor},
    {"SVMClassifier", svm_classifier},
    {"SVMRegressor", svm_regressor},
};

}  // namespace

extern constinit const CompositeTable linear_composites{linear_entries, ml_domain};

}  // namespace plait::onnx
