#include "ops/nn/attention.hpp"

#include "ops/math/matmul.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// What one row of the output is computed from. Steps are 0 along an axis that broadcasts.
struct Query {
  const float *q, *k, *v, *mask;
  int64_t depth, keys, width;
  int64_t k_depth_step, k_key_step, mask_step;
};

/// The scores of a block of keys. Each step rounds to float32, as the separate operators would, since a large
/// mask value must swallow the score in the same way.
void score(const DotProductAttention& op, const Query& query, Line keys, WideBlock<double>& scores) {
  std::fill_n(scores.begin(), keys.count, 0);
  for (int64_t d = 0; d < query.depth; ++d) {
    const float* const row = query.k + d * query.k_depth_step;
    const double factor = query.q[d];
    for (int64_t i = 0; i < keys.count; ++i) scores[i] += factor * row[keys.at(i) * query.k_key_step];
  }
  for (int64_t i = 0; i < keys.count; ++i) {
    const float product = static_cast<float>(scores[i]) * op.scale;
    const float bias = query.mask != nullptr ? query.mask[keys.at(i) * query.mask_step] : 0;
    scores[i] = op.fill && bias <= *op.fill ? bias : product + bias;
  }
}

void attend(const DotProductAttention& op, const Query& query, float* out) {
  // With nowhere to keep a long row of scores, each pass computes them again.
  WideBlock<double> scores;
  bool kept = false;
  const auto for_each_score = [&](const auto& visit) {
    for (int64_t first = 0; first < query.keys; first += block_size) {
      const Line keys = Line{0, 1, query.keys}.block(first);
      if (!kept) score(op, query, keys, scores);
      for (int64_t i = 0; i < keys.count; ++i) visit(keys.at(i), scores[i]);
    }
    kept = query.keys <= block_size;
  };
  double peak = -HUGE_VAL, total = 0;
  for_each_score([&](int64_t, double value) { peak = larger(peak, value); });
  for_each_score([&](int64_t, double value) { total += std::exp(value - peak); });
  for (int64_t first = 0; first < query.width; first += block_size) {
    const int64_t count = std::min(block_size, query.width - first);
    WideBlock<double> sums{};
    for_each_score([&](int64_t key, double value) {
      double probability = std::exp(value - peak) / total;
      if (op.nan_to_zero && is_nan(probability)) probability = 0;
      for (int64_t i = 0; i < count; ++i) sums[i] += probability * query.v[key * query.width + first + i];
    });
    std::copy_n(sums.begin(), count, out + first);
  }
}

}  // namespace

std::string_view DotProductAttention::name() const { return "DotProductAttention"; }

void DotProductAttention::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::only_float32);
}

void DotProductAttention::infer_shapes(const Inference& node) const {
  require_rank_at_least(node.input(0), 2, "q");
  require_rank_at_least(node.input(1), 2, "k");
  require_rank_at_least(node.input(2), 2, "v");
  Dims scores = matmul_shape(node.input(0).shape, node.input(1).shape);
  if (node.has(3)) scores = broadcast(scores, node.input(3).shape);
  node.output().set_shape(matmul_shape(scores, node.input(2).shape));
}

void DotProductAttention::compute(const Arguments& node) const {
  const TensorView &q = node.input(0), &k = node.input(1), &v = node.input(2), &y = node.output();
  const size_t last = y.rank() - 1;
  const Strides q_steps = stretched(q.shape, y.shape), k_steps = stretched(k.shape, y.shape);
  const Strides mask_steps = stretched(node.has(3) ? node.input(3).shape : Shape(), y.shape);
  const auto same_for_each_row = [&](Strides steps) {
    steps[last - 1] = 0;
    return steps;
  };
  const Walk rows(y.shape.slice(0, last), {q_steps, same_for_each_row(k_steps),
                                           same_for_each_row(stretched(v.shape, y.shape)), mask_steps});
  rows.for_each_element([&](int64_t row, const Walk::Offsets& offsets) {
    const Query query{.q = q.as<float>() + offsets[0],
                      .k = k.as<float>() + offsets[1],
                      .v = v.as<float>() + offsets[2],
                      .mask = node.has(3) ? node.input(3).as<float>() + offsets[3] : nullptr,
                      .depth = q.shape.back(),
                      .keys = v.shape[v.rank() - 2],
                      .width = y.shape.back(),
                      .k_depth_step = k_steps[last - 1],
                      .k_key_step = k_steps[last],
                      .mask_step = mask_steps[last]};
    attend(*this, query, y.as<float>() + row * query.width);
  });
}

}  // namespace plait
