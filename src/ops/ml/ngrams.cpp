#include "ops/ml/ngrams.hpp"

#include "base/checkpoint.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {

void CountNgrams::add(std::span<const int64_t> tokens, int64_t column, float weight) {
  firsts_.resize(std::max<size_t>(firsts_.size(), tokens[0] + 1));
  size_t at = 0;
  for (const int64_t token : tokens) {
    prefixes_[at].goes_on = true;
    uint32_t& next = at == 0 ? firsts_[token] : edges_[edge(at, token)];
    if (next == 0) {
      next = prefixes_.size();
      prefixes_.emplace_back();
    }
    at = next;
  }
  require(prefixes_[at].column < 0, "the pool holds an n-gram of length {} twice", tokens.size());
  prefixes_[at].column = column;
  prefixes_[at].weight = weight;
}

std::string_view CountNgrams::name() const { return "CountNgrams"; }

void CountNgrams::infer_types(const Inference& node) const {
  require_types(node, 0, {"int64", {DataType::int64}});
  node.output().type = DataType::float32;
}

void CountNgrams::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  require(shape.size() <= 2, "the input has shape {}; expected [C] or [N, C]", shape);
  if (shape.empty()) shape.push_back(1);
  shape.back() = width;
  node.output().set_shape(shape);
}

void CountNgrams::count_from(std::span<const int64_t> tokens, size_t start, size_t stride, float* out) const {
  size_t at = static_cast<size_t>(tokens[start]) < firsts_.size() ? firsts_[tokens[start]] : 0;
  for (int64_t length = 1; at != 0; ++length) {
    const Prefix& prefix = prefixes_[at];
    // A single token is the same for every stride.
    if (prefix.column >= 0 && length >= shortest && (length > 1 || stride == 1))
      out[prefix.column] = (counts ? out[prefix.column] : 0) + prefix.weight;
    start += stride;
    if (length == longest || start >= tokens.size() || !prefix.goes_on) return;
    const auto found = edges_.find(edge(at, tokens[start]));
    at = found != edges_.end() ? found->second : 0;
  }
}

void CountNgrams::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const int64_t rows = y.size() / width, length = x.size() / rows;
  const int64_t strides = longest > 1 ? std::min(most_skipped, length) + 1 : 1;
  for (int64_t row = 0; row < rows; ++row) {
    fill_zero(y, row * width, width);
    const std::span<const int64_t> tokens(x.as<int64_t>() + row * length, length);
    for (int64_t stride = 1; stride <= strides; ++stride) {
      checkpoint(length * std::min(longest, length));
      for (int64_t start = 0; start < length; ++start)
        count_from(tokens, start, stride, y.as<float>() + row * width);
    }
  }
}

}  // namespace plait
