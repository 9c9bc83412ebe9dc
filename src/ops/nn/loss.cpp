// The negative log-likelihood loss. SoftmaxCrossEntropyLoss becomes LogSoftmax and this at load.
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// Inputs: log-probabilities [N, C, ...], labels [N, ...], optional weights [C].
struct LikelihoodLoss final : Op {
  enum class Reduction { mean, sum, none };

  std::string_view name() const override { return "NegativeLogLikelihoodLoss"; }
  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_types(const Inference& node) const override {
    node.output().type = common_type(node, 0, types::floats, 1);
    require_types(node, 1, types::indices, 1);
    if (node.has(2)) require_type_of(node, 2, 0);
  }

  void infer_shapes(const Inference& node) const override {
    const Fact &x = node.input(0), &labels = node.input(1);
    require_rank_at_least(x, 2, "the input");
    Dims shape = x.shape;
    shape.erase(1);
    require(std::equal(shape.begin(), shape.end(), labels.shape.begin(), labels.shape.end(), may_equal),
            "the labels have shape {}; expected {}", labels.shape, shape);
    if (node.has(2)) {
      const Fact& weights = node.input(2);
      require(weights.rank() == 1 && may_equal(weights.shape[0], x.shape[1]),
              "the weights have shape {}; expected [{}]", weights.shape, x.shape[1]);
    }
    node.output().set_shape(reduction == Reduction::none ? shape : Dims());
  }

  void compute(const Arguments& node) const override {
    const TensorView& x = node.input(0);
    const AroundAxis classes(x.shape, 1);
    double total = 0, total_weight = 0;
    for (int64_t i = 0; i < classes.line_count(); ++i) {
      double loss = 0;
      if (const auto label = read<int64_t>(node.input(1), i); label != ignored) {
        require(label >= 0 && label < classes.length, "label {} is out of range for {} classes", label,
                classes.length);
        const double weight = node.has(2) ? read<double>(node.input(2), label) : 1;
        loss = -weight * read<double>(x, classes.line(i).at(label));
        total_weight += weight;
      }
      total += loss;
      if (reduction == Reduction::none) write(node.output(), i, loss);
    }
    if (reduction != Reduction::none)
      write(node.output(), 0, reduction == Reduction::mean ? total / total_weight : total);
  }

  Reduction reduction = Reduction::mean;
  std::optional<int64_t> ignored;
};

OpPtr parse_loss(Attributes& attributes) {
  LikelihoodLoss op;
  op.reduction = attributes.take_choice<LikelihoodLoss::Reduction>("reduction", {"mean", "sum", "none"});
  op.ignored = attributes.take<int64_t>("ignore_index");
  return make_op(op);
}

constexpr OpEntry loss_entries[] = {{"NegativeLogLikelihoodLoss", parse_loss, 2, 3}};

}  // namespace

extern constinit const OpTable loss_ops{loss_entries};

}  // namespace plait
