// The CPU's windowed and grouped attention, and its rotation of heads, against the reference on seeded random
// shapes.
#include "ops/nn/attention.hpp"

#include <cmath>

#include "graph/constants.hpp"
#include "ops/nn/rotary_by_angles.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

struct GroupedHeads {
  /// The queries, keys, values and perhaps a mask.
  std::vector<Value*> operands(Network& net) const {
    const int64_t heads = groups * members, shared_batch = net.one_in(5) ? 1 : batch;
    Value* mask = nullptr;
    if (net.one_in(2)) {
      Shape shape = narrowed(net, {batch, heads, queries});
      shape.push_back(keys);
      const Tensor biases = net.tensor(shape);
      if (may_hide_all) std::fill_n(biases.values<float>().begin(), net.between(0, biases.size()), -INFINITY);
      mask = net.input(biases);
    }
    return {operand(net, {batch, heads, queries, depth}),
            net.transpose(operand(net, {shared_batch, groups, keys, depth}), {0, 1, 3, 2}),
            operand(net, {shared_batch, groups, keys, width}), mask};
  }

  int64_t batch, groups, members, queries, keys, depth, width;
  bool may_hide_all = false;
};

GroupedHeads some_grouped_heads(Network& net) {
  return {net.between(1, 2),
          net.between(1, 2),
          net.between(1, 3),
          net.one_in(3) ? net.between(1, 2) : some_size(net, 55),
          some_size(net, 150),
          some_size(net, 10),
          some_size(net, net.one_in(5) ? 70 : 10)};
}

std::shared_ptr<DotProductAttention> grouped_attention(KeyWindow window = {}) {
  auto op = std::make_shared<DotProductAttention>();
  op->shares_heads = true;
  op->scale = 0.3F;
  op->window = window;
  return op;
}

Value* list_by_sample(Network& net, int64_t batch, int64_t low, int64_t high) {
  std::vector<int64_t> list(net.pick<int64_t>({1, batch}));
  for (int64_t& number : list)
    number = net.one_in(15) ? net.pick({INT64_MIN, INT64_MAX}) : net.between(low, high);
  return net.input(list_tensor(list));
}

TEST(GroupedAttention, TakesHeadsAndMasksOfAnyLayout) {
  for_seeds(30, [](Network& net) {
    expect_kernel(net,
                  net.graph.add_node(grouped_attention(), some_grouped_heads(net).operands(net))->output(),
                  "attention");
  });
}

TEST(WindowedAttention, TakesAnyWindowOffsetAndPadding) {
  for_seeds(100, [](Network& net) {
    GroupedHeads size = some_grouped_heads(net);
    size.may_hide_all = true;
    const auto op = grouped_attention();
    if (net.one_in(2)) op->window.before = net.pick<int64_t>({0, 3, 70, INT64_MAX});
    if (!net.one_in(4)) op->window.after = net.pick<int64_t>({0, 0, 5, INT64_MAX});
    if (net.one_in(4)) op->cap = 2;
    std::vector<Value*> inputs = size.operands(net);
    inputs.push_back(list_by_sample(net, size.batch, -size.queries, size.keys));
    inputs.push_back(net.one_in(3) ? list_by_sample(net, size.batch, 0, size.keys + 1) : nullptr);
    expect_kernel(net, net.graph.add_node(op, inputs)->output(), "attention");
  });
}

TEST(WindowedAttention, CrossesEveryBlock) {
  for (const GroupedHeads& size :
       {GroupedHeads{1, 1, 1, 800, 810, 2, 3}, {1, 1, 35, 25, 30, 2, 3}, {1, 1, 19, 1, 300, 5, 70}}) {
    Network net;
    std::vector<Value*> inputs = size.operands(net);
    inputs.push_back(net.list({size.keys - size.queries}));
    expect_kernel(net, net.graph.add_node(grouped_attention({200, 0}), inputs)->output(), "attention");
  }
}

TEST(WindowedAttention, NeverReadsThePaddingOfACache) {
  for (const int64_t queries : {1, 30}) {
    Network net;
    const Tensor cache = net.tensor({1, 1, 90, 4});
    std::fill(cache.values<float>().begin() + 70 * 4, cache.values<float>().end(), NAN);
    Value* const keys = net.input(cache);
    net.output(net.graph
                   .add_node(grouped_attention({.after = 0}),
                             {net.input({1, 2, queries, 4}), net.transpose(keys, {0, 1, 3, 2}), keys, nullptr,
                              net.list({70 - queries}), net.list({70})})
                   ->output());
    const Tensor y = run(*tuned_program(net.graph), net.inputs)[0];
    EXPECT_TRUE(std::ranges::all_of(y.values<float>(), [](float value) { return std::isfinite(value); }));
  }
}

TEST(RotaryByAngles, TakesAnyLayoutAndBroadcast) {
  for_seeds(50, [](Network& net) {
    const auto op = std::make_shared<RotaryByAngles>();
    op->has_both_halves = net.one_in(2);
    op->interleaved = !op->has_both_halves && net.one_in(2);
    const int64_t pairs = some_size(net, 20);
    const Shape leading{net.between(1, 2), net.between(1, 3), net.between(1, 4)};
    const auto rows = [&](Shape shape, int64_t size) {
      shape.push_back(size);
      return operand(net, shape);
    };
    const int64_t angles = op->has_both_halves ? 2 * pairs : pairs;
    const std::vector inputs{
        rows(net.one_in(5) ? narrowed(net, leading) : leading, 2 * pairs + net.pick({0, 0, 3})),
        rows(narrowed(net, leading), angles), rows(narrowed(net, leading), angles)};
    expect_kernel(net, net.graph.add_node(op, inputs)->output(), "rotary");
  });
}

}  // namespace
}  // namespace plait::testing
