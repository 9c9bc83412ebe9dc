#include "ops/nn/linear_attention.hpp"

#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

enum Input : size_t { query, key, value, past_state, decay, rate };

/// Some columns of one head's state. Columns do not affect each other, so a block of them goes through all
/// the steps by itself.
struct State {
  /// In runs of a fixed length, which the compiler vectorises.
  template <class Body>
  void for_each_column(const Body& body) const {
    constexpr int64_t run = 8;
    int64_t first = 0;
    for (; first + run <= columns; first += run) {
      for (int64_t i = 0; i < run; ++i) body(first + i);
    }
    for (; first < columns; ++first) body(first);
  }

  /// weights^T * state
  WideBlock<double> read_with(const float* weights) const {
    WideBlock<double> sums;
    std::fill_n(sums.begin(), columns, 0);
    for (int64_t row = 0; row < rows; ++row) {
      const double weight = weights[row];
      for_each_column([&](int64_t i) { sums[i] += weight * data[row * stride + i]; });
    }
    checkpoint(rows * columns);
    return sums;
  }

  /// `step` is 0 if all the rows share one logarithm.
  void fade(const float* logarithms, int64_t step) const {
    for (int64_t row = 0; row < rows; ++row) {
      const float factor = std::exp(logarithms[row * step]);
      for_each_column([&](int64_t i) { data[row * stride + i] *= factor; });
    }
  }

  void add_outer_product(const float* left, const WideBlock<double>& right) const {
    for (int64_t row = 0; row < rows; ++row) {
      const double factor = left[row];
      for_each_column([&](int64_t i) { data[row * stride + i] += static_cast<float>(factor * right[i]); });
    }
  }

  float* data;
  int64_t rows, columns, stride;
};

Dim head_size(const Fact& packed, int64_t heads, std::string_view what) {
  const Dim size = exact_div(packed.shape[2], heads);
  require(size.is_constant() || !packed.shape[2].is_constant(),
          "{} has shape {}, which does not hold {} heads", what, packed.shape, heads);
  return size;
}

}  // namespace

LinearAttention::LinearAttention(Attributes& attributes)
    : query_heads(attributes.take_required<int64_t>("q_num_heads")),
      key_heads(attributes.take_required<int64_t>("kv_num_heads")),
      value_heads(attributes.take_or<int64_t>("v_num_heads", 0)),
      scale(attributes.take_or("scale", 0.0F)) {
  require(key_heads >= 1 && query_heads >= 1 && query_heads % key_heads == 0,
          "it has {} query heads; expected a multiple of its {} key heads", query_heads, key_heads);
  require(value_heads == 0 || (value_heads > 0 && query_heads == key_heads && value_heads % key_heads == 0),
          "it has {} value heads; expected a multiple of its {} key heads, with as many query heads",
          value_heads, key_heads);
  if (value_heads == 0) value_heads = key_heads;
  attributes.take<int64_t>("chunk_size");  // a hint for parallel algorithms
  const int rule = attributes.take_choice<int>("update_rule", {"gated_delta", "gated", "delta", "linear"});
  decays = rule < 2;
  corrects = rule % 2 == 0;
}

std::string_view LinearAttention::name() const { return "LinearAttention"; }

void LinearAttention::infer_types(const Inference& node) const {
  require(node.has(decay) == decays, "the update rule {} the input 'decay'", decays ? "needs" : "forbids");
  require(node.has(rate) == corrects, "the update rule {} the input 'beta'", corrects ? "needs" : "forbids");
  for (Fact& output : node.outputs) output.type = common_type(node, 0, types::only_float32);
}

void LinearAttention::infer_shapes(const Inference& node) const {
  const Dims& queries = node.input(query).shape;
  for (const size_t index : {query, key, value, decay, rate}) {
    if (!node.has(index)) continue;
    const Dims& shape = node.input(index).shape;
    require(shape.size() == 3 && may_equal(shape[0], queries[0]) && may_equal(shape[1], queries[1]),
            "input {} has shape {}; expected rank 3, with the query's batch and steps", index, shape);
  }
  const Dim depth = head_size(node.input(key), key_heads, "the key");
  const Dim width = head_size(node.input(value), value_heads, "the value");
  require(may_equal(queries[2], depth * query_heads), "the query has shape {}; expected {} heads of size {}",
          queries, query_heads, depth);
  const auto require_either = [&](size_t index, Dim first, Dim second) {
    if (!node.has(index)) return;
    const Dim size = node.input(index).shape[2];
    require(may_equal(size, first) || may_equal(size, second),
            "input {} has a last size of {}; expected {} or {}", index, size, first, second);
  };
  require_either(decay, value_heads, depth * value_heads);
  require_either(rate, value_heads, 1);
  const Dims state{queries[0], value_heads, depth, width};
  if (node.has(past_state)) {
    const Dims& given = node.input(past_state).shape;
    require(std::equal(given.begin(), given.end(), state.begin(), state.end(), may_equal),
            "the state has shape {}; expected {}", given, state);
  }
  node.output().set_shape({queries[0], queries[1], width * std::max(query_heads, value_heads)});
  node.output(1).set_shape(state);
  if (node.outputs.size() > 2) node.output(2).set_shape({queries[0], queries[1], value_heads, depth, width});
}

void LinearAttention::compute(const Arguments& node) const {
  const TensorView &y = node.output(), &states = node.output(1);
  const int64_t steps = y.shape[1], depth = states.shape[2], width = states.shape[3];
  // Several queries read each state, or else several states share each key and query.
  const int64_t readers = query_heads / key_heads, sharers = value_heads / key_heads;
  const double factor = scale != 0 || depth == 0 ? scale : 1 / std::sqrt(depth);
  if (node.has(past_state)) {
    copy_line(node.input(past_state), all_of(states), states, all_of(states));
  } else {
    fill_zero(states, 0, states.size());
  }
  const auto at = [&](size_t input, int64_t offset) { return node.input(input).as<const float>() + offset; };
  for (int64_t matrix = 0; matrix < y.shape[0] * value_heads; ++matrix) {
    for (int64_t first = 0; first < width; first += block_size) {
      const State state{states.as<float>() + matrix * depth * width + first, depth,
                        std::min(block_size, width - first), width};
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t token = matrix / value_heads * steps + step,
                      head = token * value_heads + matrix % value_heads;
        if (decays) {
          const bool per_head = node.input(decay).shape[2] == value_heads;
          state.fade(at(decay, per_head ? head : head * depth), per_head ? 0 : 1);
        }
        WideBlock<double> written;
        std::copy_n(at(value, head * width + first), state.columns, written.begin());
        if (corrects) {
          const WideBlock<double> recalled = state.read_with(at(key, head / sharers * depth));
          const double beta = *at(rate, node.input(rate).shape[2] == 1 ? token : head);
          for (int64_t i = 0; i < state.columns; ++i) written[i] = beta * (written[i] - recalled[i]);
        }
        state.add_outer_product(at(key, head / sharers * depth), written);
        for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
          WideBlock<double> result = state.read_with(at(query, reader / sharers * depth));
          for (int64_t i = 0; i < state.columns; ++i) result[i] *= factor;
          store(y, {reader * width + first, 1, state.columns}, result.data());
        }
        for (int64_t row = 0; node.wants(2) && row < depth; ++row) {
          copy_line(states, {(matrix * depth + row) * width + first, 1, state.columns}, node.output(2),
                    {(head * depth + row) * width + first, 1, state.columns});
        }
      }
    }
  }
}

}  // namespace plait
