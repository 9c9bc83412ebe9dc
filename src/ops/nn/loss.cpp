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
    const Line samples = all_of(node.input(1));
    WideBlock<int64_t> labels, places;  // -1 where a sample is ignored
    WideBlock<double> losses, weights;
    for (int64_t first = 0; first < samples.count; first += block_size) {
      const Line block = samples.block(first);
      load(node.input(1), block, labels.data());
      for (int64_t i = 0; i < block.count; ++i) {
        const bool counts = labels[i] != ignored;
        require(!counts || (labels[i] >= 0 && labels[i] < classes.length),
                "label {} is out of range for {} classes", labels[i], classes.length);
        places[i] = counts ? classes.line(first + i).at(labels[i]) : -1;
        if (!counts) labels[i] = -1;
        weights[i] = counts ? 1 : 0;
      }
      load_scattered(x, 0, std::span(places).first(block.count), losses.data());
      if (node.has(2)) load_scattered(node.input(2), 0, std::span(labels).first(block.count), weights.data());
      for (int64_t i = 0; i < block.count; ++i) {
        if (places[i] >= 0) losses[i] *= -weights[i];
        total += losses[i];
        total_weight += weights[i];
      }
      if (reduction == Reduction::none) store(node.output(), block, losses.data());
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
