#include "ops/nn/attention.hpp"

#include <utility>

#include "base/checkpoint.hpp"
#include "ops/math/matmul.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// What one row of the output is computed from. Steps are 0 along an axis that broadcasts.
struct Query {
  const float *q, *k, *v, *mask;
  int64_t depth, width;
  Line keys;  ///< those that it sees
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
    float product = static_cast<float>(scores[i]) * op.scale;
    if (op.cap > 0) product = op.cap * std::tanh(product / op.cap);
    const float bias = query.mask != nullptr ? query.mask[keys.at(i) * query.mask_step] : 0;
    scores[i] = op.fill && bias <= *op.fill ? bias : product + bias;
  }
}

void attend(const DotProductAttention& op, const Query& query, float* out) {
  // With nowhere to keep a long row of scores, each pass computes them again.
  WideBlock<double> scores;
  bool kept = false;
  const auto for_each_score = [&](const auto& visit) {
    for (int64_t first = 0; first < query.keys.count; first += block_size) {
      const Line keys = query.keys.block(first);
      checkpoint(keys.count * query.depth);
      if (!kept) score(op, query, keys, scores);
      for (int64_t i = 0; i < keys.count; ++i) visit(keys.at(i), scores[i]);
    }
    kept = query.keys.count <= block_size;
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

/// The keys that a query of windowed attention sees.
Line keys_in_window(const DotProductAttention& op, const Arguments& node, const Query& query, int64_t sample,
                    int64_t step) {
  const auto of_sample = [&](size_t index) {
    return read<int64_t>(node.input(index), sample % node.input(index).size());
  };
  // Both are beyond any key, and their sum cannot overflow.
  constexpr int64_t farthest = int64_t{1} << 60, widest = 2 * farthest;
  const int64_t position = std::clamp(of_sample(DotProductAttention::starts), -farthest, farthest) + step;
  int64_t first = 0, last = query.keys.count;
  if (op.window.before) first = std::max(first, position - std::min(*op.window.before, widest));
  if (op.window.after) last = std::min(last, position + std::min(*op.window.after, widest) + 1);
  if (node.has(DotProductAttention::ends)) last = std::min(last, of_sample(DotProductAttention::ends));
  for (int64_t key = first; key < last; ++key) {
    if (query.mask == nullptr || query.mask[key * query.mask_step] != -HUGE_VALF)
      return {first, 1, last - first};
  }
  return {0, 1, 0};
}

}  // namespace

std::string_view DotProductAttention::name() const { return "DotProductAttention"; }

void DotProductAttention::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::only_float32, starts);
  require_types(node, starts, Types("int64", {DataType::int64}));
}

void DotProductAttention::infer_shapes(const Inference& node) const {
  for (const auto& [index, name] : {std::pair{queries, "q"}, {keys, "k"}, {values, "v"}}) {
    require_rank_at_least(node.input(index), 2, name);
    if (shares_heads || node.has(starts)) require_rank(node.input(index), 4, name);
  }
  Dims k = node.input(keys).shape, v = node.input(values).shape;
  if (shares_heads) {
    const Dim heads = node.input(queries).shape[1], shared = k[1];
    require(may_equal(shared, v[1]), "the keys have {} heads, but the values have {}", shared, v[1]);
    require(!heads.is_constant() || !shared.is_constant() || heads == shared ||
                (shared.value() > 0 && heads.value() % shared.value() == 0),
            "{} heads of queries cannot share {} heads of keys", heads, shared);
    k[1] = v[1] = heads;
  }
  Dims scores = matmul_shape(node.input(queries).shape, k);
  if (node.has(mask)) scores = broadcast(scores, node.input(mask).shape);
  node.output().set_shape(matmul_shape(scores, v));
  if (shares_heads || node.has(starts)) require_rank(node.output(), 4, "the result");
  for (const size_t index : {starts, ends}) {
    if (!node.has(index)) continue;
    require_rank(node.input(index), 1, "the list of lengths");
    require_broadcasts_to(node.input(index).shape, {node.output().shape[0]}, "the list of lengths");
  }
}

void DotProductAttention::compute(const Arguments& node) const {
  const TensorView &q = node.input(0), &k = node.input(1), &v = node.input(2), &y = node.output();
  const size_t last = y.rank() - 1;
  const Strides q_steps = stretched(q.shape, y.shape);
  Strides k_steps = stretched(k.shape, y.shape), v_steps = stretched(v.shape, y.shape);
  const Strides mask_steps = stretched(node.has(mask) ? node.input(mask).shape : Shape(), y.shape);
  const int64_t k_depth_step = std::exchange(k_steps[last - 1], 0);
  v_steps[last - 1] = 0;
  // A shared head is no multiple of the query's head, so the walk cannot find it.
  const int64_t k_head_step = shares_heads ? std::exchange(k_steps[1], 0) : 0;
  const int64_t v_head_step = shares_heads ? std::exchange(v_steps[1], 0) : 0;
  const int64_t steps = y.shape[last - 1];
  const Walk rows(y.shape.slice(0, last), {q_steps, k_steps, v_steps, mask_steps});
  rows.for_each_element([&](int64_t row, const Walk::Offsets& offsets) {
    const int64_t head = shares_heads ? row / steps % y.shape[1] / (y.shape[1] / k.shape[1]) : 0;
    Query query{.q = q.as<float>() + offsets[0],
                .k = k.as<float>() + offsets[1] + head * k_head_step,
                .v = v.as<float>() + offsets[2] + head * v_head_step,
                .mask = node.has(mask) ? node.input(mask).as<float>() + offsets[3] : nullptr,
                .depth = q.shape.back(),
                .width = y.shape.back(),
                .keys = {0, 1, v.shape[v.rank() - 2]},
                .k_depth_step = k_depth_step,
                .k_key_step = k_steps[last],
                .mask_step = mask_steps[last]};
    if (node.has(starts))
      query.keys = keys_in_window(*this, node, query, row / steps / y.shape[1], row % steps);
    attend(*this, query, y.as<float>() + row * query.width);
  });
}

}  // namespace plait
