// The CPU's matrix products and attention against the reference kernels, on seeded random shapes.
#include <array>
#include <cmath>

#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

Shape some_leading_axes(Network& net) {
  Shape shape(net.between(0, 2));
  for (int64_t& size : shape) size = net.one_in(40) ? 0 : net.between(1, 3);
  return shape;
}

Shape matrices(Shape leading, int64_t rows, int64_t columns) {
  leading.push_back(rows);
  leading.push_back(columns);
  return leading;
}

/// Rows, depth and columns that pass the borders of the blocks for both caches.
constexpr std::array<int64_t, 3> large_products[] = {
    {13, 530, 270}, {270, 300, 19}, {1, 1100, 300}, {301, 9, 290}, {290, 270, 260}};

TEST(Dense, TakesAnyRowsBiasAndEpilogue) {
  for_seeds(200, [](Network& net) {
    Shape shape = matrices(some_leading_axes(net), some_size(net, 20), some_size(net, 70));
    if (net.one_in(10)) shape = {shape.back()};
    const int64_t columns = some_size(net, 140);
    Value* y = net.dense(operand(net, shape), columns);
    if (net.one_in(2))
      y = net.op("Add", {y, net.constant(net.pick<Shape>({{columns}, {1, columns}, {1}}), -1, 1)});
    expect_kernel(net, with_epilogue(net, y), "dense");
  });
}

TEST(Dense, CrossesEveryBlock) {
  size_t next = 0;
  for_seeds(std::size(large_products), [&](Network& net) {
    const auto [rows, depth, columns] = large_products[next++];
    Value* y =
        net.op("Add", {net.dense(operand(net, {rows, depth}), columns), net.constant({columns}, -1, 1)});
    expect_kernel(net, net.op("Gelu", {net.op("Add", {y, net.input({rows, columns})})}), "dense");
  });
}

TEST(Gemm, TakesEveryAttribute) {
  for_seeds(100, [](Network& net) {
    const int64_t rows = some_size(net, 20), depth = some_size(net, 40), columns = some_size(net, 70);
    const int64_t flips_a = net.between(0, 1), flips_b = net.between(0, 1);
    const Shape b_shape = flips_b != 0 ? Shape{columns, depth} : Shape{depth, columns};
    const Shape c_shape = narrowed(net, {rows, columns});
    const bool is_constant = net.one_in(2);
    Value* a = operand(net, flips_a != 0 ? Shape{depth, rows} : Shape{rows, depth});
    Value* b = is_constant ? net.weights(b_shape, depth) : operand(net, b_shape);
    Value* c = net.one_in(2) ? net.constant(c_shape, -1, 1) : operand(net, c_shape);
    Value* y = net.op("Gemm", {a, b, net.one_in(4) ? nullptr : c},
                      {{"transA", flips_a},
                       {"transB", flips_b},
                       {"alpha", net.pick({1.0F, -0.5F})},
                       {"beta", net.pick({1.0F, 0.0F, 2.0F})}});
    expect_kernel(net, activated(net, y), is_constant ? "dense" : "matmul");
  });
}

TEST(Gemm, ABetaOfZeroLeavesCUnread) {
  Network net;
  expect_kernel(
      net, net.op("Gemm", {net.input({2, 3}), net.weights({3, 4}, 3), net.number(NAN)}, {{"beta", 0.0F}}),
      "dense");
}

TEST(MatMul, BroadcastsStacksOfAnyLayout) {
  for_seeds(150, [](Network& net) {
    const Shape leading = some_leading_axes(net);
    const int64_t depth = some_size(net, 40);
    Value* a = operand(net, matrices(narrowed(net, leading), some_size(net, 20), depth));
    Value* b = operand(net, matrices(narrowed(net, leading), depth, some_size(net, 80)));
    expect_kernel(net, net.op("MatMul", {a, b}), "matmul");
  });
}

TEST(MatMul, CrossesEveryBlock) {
  size_t next = 0;
  for_seeds(std::size(large_products), [&](Network& net) {
    const auto [rows, depth, columns] = large_products[next++];
    expect_kernel(net, net.op("MatMul", {operand(net, {rows, depth}), operand(net, {depth, columns})}),
                  "matmul");
  });
}

TEST(MatMul, VectorsAndEmptySumsAgreeToo) {
  for (const auto& [a, b] :
       {std::pair<Shape, Shape>{{5}, {5}}, {{2, 3, 5}, {5}}, {{5}, {2, 5, 3}}, {{3, 0}, {0, 4}}}) {
    Network net;
    net.output(net.op("MatMul", {net.input(a), net.input(b)}));
    net.output(net.op("MatMul", {net.input(a), net.constant(b, -1, 1)}));
    expect_as_reference(net);
  }
}

struct AttentionCase {
  Shape leading;
  int64_t queries, keys, depth, width;
};

/// As exporters spell it. With `guarded`, probabilities that are NaN become 0.
Value* attend(Network& net, const AttentionCase& size, Value* mask, bool guarded = false) {
  Value* q = operand(net, matrices(size.leading, size.queries, size.depth));
  Value* k = operand(net, matrices(narrowed(net, size.leading), size.depth, size.keys));
  Value* v = operand(net, matrices(narrowed(net, size.leading), size.keys, size.width));
  Value* scores =
      net.op("Div", {net.op("MatMul", {q, k}), net.number(std::sqrt(static_cast<float>(size.depth + 1)))});
  Value* weights = net.op("Softmax", {mask != nullptr ? net.op("Add", {scores, mask}) : scores});
  if (guarded) weights = net.op("Where", {net.op("IsNaN", {weights}), net.number(0), weights});
  return net.op("MatMul", {weights, v});
}

TEST(Attention, TakesHeadsAndMasksOfAnyLayout) {
  for_seeds(120, [](Network& net) {
    const AttentionCase size{some_leading_axes(net), some_size(net, 20), some_size(net, 70),
                             some_size(net, 20), some_size(net, 36)};
    const Shape mask = matrices(narrowed(net, size.leading), net.pick<int64_t>({1, size.queries}), size.keys);
    expect_kernel(net, attend(net, size, net.one_in(3) ? nullptr : operand(net, mask)), "attention");
  });
}

TEST(Attention, CrossesEveryBlock) {
  for (const AttentionCase& size :
       {AttentionCase{{}, 530, 21, 5, 7}, {{2}, 55, 530, 9, 70}, {{}, 13, 17, 290, 270}}) {
    Network net;
    expect_kernel(net, attend(net, size, net.input({size.queries, size.keys})), "attention");
  }
}

TEST(Attention, AMaskMayWidenOrNarrowTheScores) {
  const std::pair<AttentionCase, Shape> cases[] = {
      {{{2}, 1, 5, 3, 4}, {7, 5}}, {{{2}, 3, 5, 3, 4}, {3, 1, 1, 5}}, {{{2}, 3, 5, 3, 4}, {3, 1}},
      {{{2}, 3, 5, 3, 4}, {5}},    {{{2}, 3, 5, 3, 4}, {}},           {{{2}, 3, 0, 3, 4}, {3, 0}},
      {{{2}, 3, 5, 0, 4}, {3, 5}}};
  for (const auto& [size, mask] : cases) {
    Network net;
    net.output(attend(net, size, net.input(mask)));
    expect_as_reference(net);
  }
}

TEST(Attention, RowsThatAreMaskedThroughoutAgree) {
  for (const bool guarded : {false, true}) {
    Network net;
    const Tensor mask = net.tensor({4, 19}, 0, 0);
    const auto values = mask.values<float>();
    std::fill_n(values.begin(), 19 + 7, -INFINITY);
    std::fill_n(values.end() - 19, 19, std::numeric_limits<float>::lowest());
    expect_kernel(net, attend(net, {{2}, 4, 19, 3, 5}, net.constant(mask), guarded), "attention");
  }
}

}  // namespace
}  // namespace plait::testing
