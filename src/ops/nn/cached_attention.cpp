#include "ops/nn/cached_attention.hpp"

#include <cmath>
#include <cstring>

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

/// One head of keys of one sample, wherever its tokens lie.
struct SharedHead {
  SharedHead(const CachedAttention& op, const Arguments& node, int64_t sample, int64_t head)
      : node(node),
        sample(sample),
        head(head),
        past_length(node.has(CachedAttention::past_keys) ? node.input(CachedAttention::past_keys).shape[2]
                                                         : 0),
        extent(op.extent(read<int64_t>(node.input(CachedAttention::lasts), sample),
                         node.input(CachedAttention::queries).shape[1], past_length,
                         read<int64_t>(node.input(CachedAttention::length)))),
        first_past(op.first_held(extent.past, past_length)) {}

  /// The tensor that has a key (`kind` 0) or a value (1), and where it starts.
  std::pair<const TensorView&, int64_t> find(size_t kind, int64_t position) const {
    const TensorView& fresh = node.input(CachedAttention::keys + kind);
    const int64_t steps = fresh.shape[1], heads = fresh.shape[2], size = fresh.shape[3];
    if (position >= extent.past)
      return {fresh, ((sample * steps + position - extent.past) * heads + head) * size};
    return {node.input(CachedAttention::past_keys + kind),
            ((sample * heads + head) * past_length + position - first_past) * size};
  }

  const Arguments& node;
  int64_t sample, head, past_length;
  CachedAttention::Extent extent;
  int64_t first_past;
};

void fill_present(const CachedAttention& op, const Arguments& node, size_t kind) {
  const TensorView& cache = node.output(CachedAttention::present_keys + kind);
  const int64_t heads = cache.shape[1], steps = node.input(CachedAttention::queries).shape[1];
  const auto bytes = static_cast<int64_t>(size_of(cache.type)), row_bytes = cache.shape[3] * bytes;
  std::memset(cache.as<std::byte>(), 0, cache.size() * bytes);
  for (int64_t i = 0; i < cache.shape[0] * heads; ++i) {
    const SharedHead head(op, node, i / heads, i % heads);
    const CachedAttention::Range held = op.held(head.extent, steps, head.past_length);
    checkpoint(held.last - held.first);
    for (int64_t position = held.first; position < held.last; ++position) {
      const auto [tensor, start] = head.find(kind, position);
      std::memcpy(cache.as<std::byte>() + (i * cache.shape[2] + position - held.first) * row_bytes,
                  tensor.as<std::byte>() + start * bytes, row_bytes);
    }
  }
}

/// One head of one step. With nowhere to keep the scores, each pass computes them again.
void attend_to_cache(const CachedAttention& op, const Arguments& node, int64_t sample, int64_t step,
                     int64_t head) {
  const TensorView& queries = node.input(CachedAttention::queries);
  const int64_t steps = queries.shape[1], heads = queries.shape[2], size = queries.shape[3];
  const int64_t query = ((sample * steps + step) * heads + head) * size;
  const SharedHead shared(op, node, sample, head / (heads / node.input(CachedAttention::keys).shape[2]));
  const CachedAttention::Range seen = op.visible(shared.extent, step);
  const auto score = [&](int64_t key) {
    checkpoint(size);
    double sum = 0;
    auto found = shared.find(0, key);
    for_each_value<double>(queries, {query, 1, size},
                           [&](double q) { sum += q * read<double>(found.first, found.second++); });
    sum *= op.scale_for(size);
    if (op.cap > 0) sum = op.cap * std::tanh(sum / op.cap);
    if (!node.has(CachedAttention::bias)) return sum;
    const Shape& shape = node.input(CachedAttention::bias).shape;
    return sum +
           read<double>(node.input(CachedAttention::bias),
                        ((sample % shape[0] * shape[1] + head % shape[1]) * steps + step) * shape[3] + key);
  };

  const double sink =
      node.has(CachedAttention::sinks) ? read<double>(node.input(CachedAttention::sinks), head) : -HUGE_VAL;
  double peak = larger(sink, double{std::numeric_limits<float>::lowest()});
  for (int64_t key = seen.first; key < seen.last; ++key) peak = larger(peak, score(key));
  for (int64_t first = 0; first < size; first += block_size) {
    const Line part = Line{0, 1, size}.block(first);
    WideBlock<double> sums{}, value;
    double total = std::exp(sink - peak);
    for (int64_t key = seen.first; key < seen.last; ++key) {
      const double weight = std::exp(score(key) - peak);
      total += weight;
      const auto [values, start] = shared.find(1, key);
      load(values, part.moved(start), value.data());
      for (int64_t i = 0; i < part.count; ++i) sums[i] += weight * value[i];
    }
    // A query that sees nothing gives zeros.
    for (int64_t i = 0; i < part.count && total != 0; ++i) sums[i] /= total;
    store(node.output(CachedAttention::result), part.moved(query), sums.data());
  }
}

}  // namespace

std::string_view CachedAttention::name() const { return "CachedAttention"; }

float CachedAttention::scale_for(int64_t size) const {
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(size));
}

CachedAttention::Extent CachedAttention::extent(int64_t last, int64_t steps, int64_t past_length,
                                                int64_t most) const {
  require(last >= -1 && last < most, "a sample's last key is at position {}, but the total length is {}",
          last, most);
  const int64_t past = std::max<int64_t>(last + 1 - steps, 0);
  require(past <= past_length || evicts_from(past_length),
          "a sample has {} keys and {} steps, so it needs {} past keys, but the past has {}", last + 1, steps,
          past, past_length);
  return {past, last + 1};
}

int64_t CachedAttention::first_held(int64_t keys, int64_t capacity) const {
  return evicts_from(capacity) && keys > capacity ? round_up(keys - capacity, capacity - window + 1) : 0;
}

CachedAttention::Range CachedAttention::held(Extent extent, int64_t steps, int64_t past_length) const {
  return {first_held(extent.all, past_length), evicts_from(past_length) ? extent.all : extent.past + steps};
}

void CachedAttention::infer_types(const Inference& node) const {
  const DataType type = common_type(node, queries, types::floats, 3);
  require_types(node, lasts, types::indices, 2);
  for (const size_t index : {past_keys, past_values, bias, sinks}) {
    if (node.has(index)) require_type_of(node, index, queries);
  }
  require(node.has(past_keys) == node.has(past_values), "it has only one of the past key and the past value");
  for (Fact& output : node.outputs) output.type = type;
}

void CachedAttention::infer_shapes(const Inference& node) const {
  require_rank(node.input(queries), 4, "the query");
  require_rank(node.input(keys), 4, "the key");
  const Dims& shape = node.input(queries).shape;
  const Dim batch = shape[0], steps = shape[1], heads = shape[2], size = shape[3],
            shared = node.input(keys).shape[2];
  require_shape(node.input(keys), {batch, steps, shared, size}, "the key");
  require_shape(node.input(values), {batch, steps, shared, size}, "the value");
  require(!heads.is_constant() || !shared.is_constant() ||
              (shared.value() > 0 && heads.value() % shared.value() == 0),
          "{} heads of queries cannot share {} heads of keys", heads, shared);
  require(may_equal(product(node.input(lasts).shape), batch), "the lengths have shape {}, for {} samples",
          node.input(lasts).shape, batch);
  Dim cached = integer_scalar(node.input(length), "the total length");
  require(!cached.is_constant() || cached.value() >= (steps.is_constant() ? steps.value() : 0),
          "the total length is {}, but there are {} steps", cached, steps);
  if (node.has(bias)) {
    require_rank(node.input(bias), 4, "the bias");
    const Dims& given = node.input(bias).shape;
    require_shape(node.input(bias), {given[0], given[1], steps, cached}, "the bias");
    require_broadcasts_to(given.slice(0, 2), {batch, heads}, "the start of the bias");
  }
  if (node.has(sinks)) require_shape(node.input(sinks), {heads}, "the tensor of sinks");
  if (node.has(past_keys)) {
    require_rank(node.input(past_keys), 4, "the past key");
    const Dim past = node.input(past_keys).shape[2];
    require_shape(node.input(past_keys), {batch, shared, past, size}, "the past key");
    require_shape(node.input(past_values), {batch, shared, past, size}, "the past value");
    cached =
        cached.is_constant() && past.is_constant() ? std::max(cached.value(), past.value()) : Dim::unknown();
    if (past.is_constant() && evicts_from(past.value())) cached = past;
  }
  node.output(result).set_shape(shape);
  for (const size_t index : {present_keys, present_values})
    node.output(index).set_shape({batch, shared, cached, size});
}

void CachedAttention::compute(const Arguments& node) const {
  for (const size_t kind : {0, 1}) fill_present(*this, node, kind);
  const Shape& shape = node.input(queries).shape;
  for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i)
    attend_to_cache(*this, node, i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]);
}

}  // namespace plait
