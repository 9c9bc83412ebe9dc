// NonMaxSuppression: of boxes that overlap, keeps the one with the best score.
#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/dynamic.hpp"
#include "ops/support/rules.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

struct Box {
  /// Two opposite corners in either order, or the centre and the sizes.
  Box(const float* numbers, bool centred) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }

  /// Whether the intersection over the union is above the threshold.
  bool overlaps(const Box& other, float threshold) const {
    const float height = std::min(high[0], other.high[0]) - std::max(low[0], other.low[0]);
    const float width = std::min(high[1], other.high[1]) - std::max(low[1], other.low[1]);
    if (std::min(height, width) <= 0) return false;
    const float shared = height * width;
    return shared / (area + other.area - shared) > threshold;
  }

  float low[2], high[2], area;
};

struct Candidate {
  float score;
  int64_t box;

  /// Of equal scores, the first box is the better.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && box > other.box);
  }
};

float only_float(const Tensor& tensor, std::string_view what) {
  require(tensor.size() == 1, "{} has shape {}; expected a scalar", what, Shape(tensor.shape()));
  return tensor.values<float>()[0];
}

/// Selects for one class of one sample at a time, in memory that it keeps between them.
class Selector {
 public:
  Selector(const DynamicArguments& node, bool centred)
      : centred_(centred),
        most_(node.has(2) ? only_integer(node.input(2), "max_output_boxes_per_class") : 0),
        overlap_(node.has(3) ? only_float(node.input(3), "iou_threshold") : 0),
        has_floor_(node.has(4)),
        floor_(has_floor_ ? only_float(node.input(4), "score_threshold") : 0) {
    require(overlap_ >= 0 && overlap_ <= 1, "iou_threshold is {}; expected 0 to 1", overlap_);
  }

  /// Calls `keep` with each box that survives, the best first.
  template <class Keep>
  void select(const float* boxes, std::span<const float> scores, const Keep& keep) {
    candidates_.clear();
    kept_.clear();
    Ticker ticker;
    const auto is_worse = [&](const Candidate& a, const Candidate& b) {
      ticker.tick();
      return a < b;
    };
    for (int64_t box = 0; most_ > 0 && box < std::ssize(scores); ++box, ticker.tick()) {
      if (has_floor_ ? scores[box] > floor_ : !std::isnan(scores[box]))
        candidates_.push_back({scores[box], box});
    }
    // Most candidates are never reached, so a heap costs less than a sort.
    std::make_heap(candidates_.begin(), candidates_.end(), is_worse);
    for (; !candidates_.empty() && std::ssize(kept_) < most_; candidates_.pop_back()) {
      std::pop_heap(candidates_.begin(), candidates_.end(), is_worse);
      const Box box(boxes + 4 * candidates_.back().box, centred_);
      checkpoint(std::ssize(kept_));
      const auto hides = [&](const Box& better) { return better.overlaps(box, overlap_); };
      if (std::any_of(kept_.begin(), kept_.end(), hides)) continue;
      kept_.push_back(box);
      keep(candidates_.back().box);
    }
  }

 private:
  bool centred_;
  int64_t most_;
  float overlap_;
  bool has_floor_;
  float floor_;
  std::vector<Candidate> candidates_;
  std::vector<Box> kept_;
};

void require_boxes_and_scores(const Dims& boxes, const Dims& scores) {
  require(boxes.size() == 3 && may_equal(boxes[2], 4), "the boxes have shape {}; expected [batch, boxes, 4]",
          boxes);
  require(scores.size() == 3 && may_equal(scores[0], boxes[0]) && may_equal(scores[2], boxes[1]),
          "the scores have shape {}; expected [{}, classes, {}]", scores, boxes[0], boxes[1]);
}

/// Inputs: boxes, scores, the most to keep of each class, and the thresholds of overlap and of score. The
/// output has a row for each box that is kept: its sample, its class and its position.
struct NonMaxSuppression final : DynamicOp {
  std::string_view name() const override { return "NonMaxSuppression"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    require_types(node, 0, types::only_float32, 2);
    require_types(node, 2, types::indices, 1);
    require_types(node, 3, types::only_float32);
    node.output().type = DataType::int64;
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).ranked && node.input(1).ranked)
      require_boxes_and_scores(node.input(0).shape, node.input(1).shape);
    node.output().set_shape({Dim::unknown(), 3});
  }

  void run(const DynamicArguments& node) const override {
    const Shape shape = node.input(1).shape();
    require_boxes_and_scores(to_dims(node.input(0).shape()), to_dims(shape));
    const auto boxes = node.input(0).values<const float>(), scores = node.input(1).values<const float>();
    const int64_t classes = shape[1], count = shape[2];
    Selector selector(node, centred);
    std::vector<int64_t> rows;
    for (int64_t list = 0; list * count < std::ssize(scores); ++list) {
      const int64_t sample = list / classes;
      selector.select(&boxes[sample * count * 4], scores.subspan(list * count, count), [&](int64_t box) {
        rows.insert(rows.end(), {sample, list % classes, box});
      });
      Budget::require_room(rows.size() * sizeof(int64_t));
    }
    node.output() = Tensor(DataType::int64, {std::ssize(rows) / 3, 3});
    std::copy(rows.begin(), rows.end(), node.output().values<int64_t>().begin());
  }

  bool centred = false;
};

OpPtr parse_suppression(Attributes& attributes) {
  NonMaxSuppression op;
  op.centred = attributes.take_flag("center_point_box");
  return make_op(op);
}

constexpr OpEntry suppression_entries[] = {{"NonMaxSuppression", parse_suppression, 2, 5}};

}  // namespace

extern constinit const OpTable suppression_ops{suppression_entries};

}  // namespace plait
