#include "ops/nn/cached_attention.hpp"

#include <cmath>
#include <cstring>

#include "base/checkpoint.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

CachedAttention::Extent extent_of_sample(const Arguments& node, int64_t sample) {
  return CachedAttention::extent(
      read<int64_t>(node.input(CachedAttention::lasts), sample),
      node.input(CachedAttention::queries).shape[1],
      node.has(CachedAttention::past_keys) ? node.input(CachedAttention::past_keys).shape[2] : 0,
      read<int64_t>(node.input(CachedAttention::length)));
}

void append_to_cache(const Arguments& node, size_t fresh, size_t past, const TensorView& cache) {
  const int64_t heads = cache.shape[1], steps = node.input(fresh).shape[1];
  const auto row_bytes = static_cast<int64_t>(cache.shape[3] * size_of(cache.type));
  const auto row_of = [&](const TensorView& tensor, int64_t row) {
    return tensor.as<std::byte>() + row * row_bytes;
  };
  std::memset(cache.as<std::byte>(), 0, cache.size() * size_of(cache.type));
  for (int64_t i = 0; i < cache.shape[0] * heads; ++i) {
    const int64_t kept = extent_of_sample(node, i / heads).past;
    checkpoint(kept + steps);
    if (kept > 0)
      std::memcpy(row_of(cache, i * cache.shape[2]), row_of(node.input(past), i * node.input(past).shape[2]),
                  kept * row_bytes);
    for (int64_t step = 0; step < steps; ++step) {
      std::memcpy(row_of(cache, i * cache.shape[2] + kept + step),
                  row_of(node.input(fresh), (i / heads * steps + step) * heads + i % heads), row_bytes);
    }
  }
}

/// One head of one step. With nowhere to keep the scores, each pass computes them again.
void attend_to_cache(const CachedAttention& op, const Arguments& node, int64_t sample, int64_t step,
                     int64_t head) {
  const TensorView &queries = node.input(CachedAttention::queries),
                   &keys = node.output(CachedAttention::present_keys);
  const int64_t steps = queries.shape[1], heads = queries.shape[2], size = queries.shape[3];
  const int64_t query = ((sample * steps + step) * heads + head) * size;
  const int64_t cache = (sample * keys.shape[1] + head / (heads / keys.shape[1])) * keys.shape[2] * size;
  const CachedAttention::Range seen = op.visible(extent_of_sample(node, sample), step);
  const auto score = [&](int64_t key) {
    checkpoint(size);
    double sum = 0;
    int64_t next = cache + key * size;
    for_each_value<double>(queries, {query, 1, size},
                           [&](double q) { sum += q * read<double>(keys, next++); });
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
      load(node.output(CachedAttention::present_values), part.moved(cache + key * size), value.data());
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
                                                int64_t most) {
  require(last >= -1 && last < most, "a sample's last key is at position {}, but the total length is {}",
          last, most);
  const int64_t past = std::max<int64_t>(last + 1 - steps, 0);
  require(past <= past_length,
          "a sample has {} keys and {} steps, so it needs {} past keys, but the past has {}", last + 1, steps,
          past, past_length);
  return {past, last + 1};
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
  }
  node.output(result).set_shape(shape);
  for (const size_t index : {present_keys, present_values})
    node.output(index).set_shape({batch, shared, cached, size});
}

void CachedAttention::compute(const Arguments& node) const {
  append_to_cache(node, keys, past_keys, node.output(present_keys));
  append_to_cache(node, values, past_values, node.output(present_values));
  const Shape& shape = node.input(queries).shape;
  for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i)
    attend_to_cache(*this, node, i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]);
}

}  // namespace plait
