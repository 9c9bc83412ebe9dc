// The CPU's kernels for language models against the reference, on seeded random shapes.
#include <cmath>

#include "graph/constants.hpp"
#include "ops/nn/cached_attention.hpp"
#include "ops/nn/rotary.hpp"
#include "ops/quantized/blocks.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

template <class T>
Node* add_op(Network& net, const T& op, std::vector<Value*> inputs, size_t outputs = 1) {
  return net.graph.add_node(std::make_shared<T>(op), std::move(inputs), outputs);
}

struct BlockMatrix {
  BlockMatrix(Network& net, int64_t depth, int64_t columns, std::optional<BlockFormat> format = {}) {
    op.format = format.value_or(BlockFormat{net.pick({2, 4, 4, 8}), net.pick({16, 32, 32, 64, 256})});
    op.depth = depth;
    op.columns = columns;
    weights = net.constant(
        net.tensor({columns, op.blocks(), op.format.bytes_for(op.format.block)}, 0, 0, DataType::uint8));
    const float most =
        2.0F / static_cast<float>(op.format.default_zero()) / std::sqrt(static_cast<float>(depth));
    const Tensor factors = net.tensor({columns, op.blocks()}, -most, most);
    // With few bits, they are stored in 16.
    const float unit =
        net.pick({0.0F, std::exp2(std::ceil(std::log2(most)) - 7), 0x1p-24F * std::ceil(most * 0x1p13F)});
    for (float& factor : factors.values<float>())
      factor = unit > 0 ? std::round(factor / unit) * unit : factor;
    scales = net.constant(factors);
    if (net.one_in(2))
      zeros = net.constant(net.tensor({columns, op.format.bytes_for(op.blocks())}, 0, 0, DataType::uint8));
  }

  Value* times(Network& net, Value* x, Value* bias = nullptr) const {
    return add_op(net, op, {x, weights, scales, zeros, nullptr, bias})->output();
  }

  MatMulBlocks op;
  Value *weights, *scales, *zeros = nullptr;
};

TEST(BlockProduct, IsExactUnlessItMayRound) {
  for_seeds(60, [](Network& net) {
    const BlockMatrix matrix(net, net.one_in(10) ? 900 : some_size(net, 100), some_size(net, 80));
    Value* bias = net.one_in(2) ? net.constant({matrix.op.columns}, -1, 1) : nullptr;
    expect_kernel(
        net, with_epilogue(net, matrix.times(net, operand(net, {some_size(net, 9), matrix.op.depth}), bias)),
        "dense");
  });
}

/// Rounding to bytes loses nothing of these: each 16 have 127 times their row's unit, and its multiples.
Tensor whole_multiples(Network& net, int64_t rows, int64_t depth) {
  Tensor x(DataType::float32, {rows, depth});
  const bool is_extreme = net.one_in(3);
  for (int64_t i = 0; i < rows * depth; ++i) {
    const int64_t multiple =
        is_extreme || i % depth % 16 == 0 ? net.pick({127, 127, 127, -127}) : net.between(-127, 127);
    x.values<float>()[i] = std::ldexp(static_cast<float>(multiple), -6 - static_cast<int>(i / depth % 3));
  }
  return x;
}

TEST(BlockProduct, OfRoundedRowsLosesNothingButTheRounding) {
  for_seeds(120, [](Network& net) {
    BlockMatrix matrix(net, net.one_in(10) ? 700 : some_size(net, 150), some_size(net, 80));
    matrix.op.may_round_input = true;
    Value* x = net.input(whole_multiples(net, some_size(net, 30), matrix.op.depth));
    Value* bias = net.one_in(2) ? net.constant({matrix.op.columns}, -1, 1) : nullptr;
    expect_kernel(net, with_epilogue(net, matrix.times(net, x, bias)), "dense.rounded");
  });
}

Tensor one_row(const Tensor& tensor, int64_t row) {
  Shape shape = tensor.shape();
  shape[0] = 1;
  return Tensor::borrow(DataType::float32, shape, &tensor.values<float>()[row * element_count(shape)],
                        nullptr)
      .clone();
}

TEST(BlockProduct, ARowHasTheSameBitsInAnyBatch) {
  for_seeds(24, [](Network& net) {
    const int64_t depth = net.pick({100, 144, 1040}), rows = net.pick({2, 7, 7, 15, 135});
    BlockMatrix matrix(net, depth, 72);
    matrix.op.may_round_input = rows > 7 || net.one_in(2);
    const Tensor x = net.tensor({rows, depth});
    x.values<float>()[depth + 50] = matrix.op.may_round_input ? net.pick({NAN, INFINITY}) : NAN;
    net.output(matrix.times(net, net.input(x, Dims{Dim::unknown(), depth}), net.constant({72}, -1, 1)));
    const auto program = tuned_program(net.graph);
    const Tensor together = run(*program, net.inputs)[0];
    EXPECT_TRUE(std::ranges::all_of(together.values<float>().subspan(72, 72),
                                    [](float value) { return std::isnan(value); }));
    for (int64_t row = 0; row < rows; row += 1 + row / 8)
      EXPECT_EQ(difference(run(*program, {one_row(x, row)})[0], one_row(together, row), 0), "");
  });
}

TEST(SiblingProducts, ShareAPassIfTheyRoundOrAreGated) {
  for_seeds(60, [](Network& net) {
    const int64_t depth = some_size(net, 150), columns = some_size(net, 80);
    const bool is_gated = net.one_in(2), rounds = !is_gated || net.one_in(2),
               is_float = !rounds && net.one_in(2);
    Value* x = net.input(whole_multiples(net, some_size(net, 20), depth));
    BlockMatrix first(net, depth, columns);
    const auto product = [&](int64_t width) {
      if (is_float) return net.op("MatMul", {x, net.constant({depth, width}, -0.1F, 0.1F)});
      BlockMatrix matrix(net, depth, width, first.op.format);
      matrix.op.may_round_input = rounds;
      return matrix.times(net, x, net.one_in(2) ? net.constant({width}, -1, 1) : nullptr);
    };
    Value* gate = product(columns);
    gate = net.op("Mul", {gate, net.op("Sigmoid", {gate})});
    if (is_gated)
      return expect_kernel(net, net.op("Mul", {gate, product(columns)}),
                           rounds ? "dense.rounded.gated" : "dense.gated");
    net.output(product(some_size(net, 40)));
    net.output(gate);
    expect_kernel(net, product(some_size(net, 40)), "dense.rounded.siblings");
  });
}

TEST(BlockProduct, SharesItsWeightsWithATableThatIsTied) {
  for_seeds(20, [](Network& net) {
    const BlockMatrix matrix(net, 256, 37);
    GatherBlocks gather;
    gather.format = matrix.op.format;
    Value* table = net.reshape(matrix.weights, {37, matrix.op.format.bytes_for(256)});
    Value* rows = add_op(net, gather,
                         {table, net.input(list_tensor<int64_t>({36, 0, -20})), matrix.scales, matrix.zeros})
                      ->output();
    net.output(rows);
    net.output(matrix.times(net, rows));
    EXPECT_EQ(expect_as_reference(net)["lookup"], 1);
    const auto program = tuned_program(net.graph);
    for (const Node& node : program->graph().nodes()) {
      for (const Value* input : node.inputs)
        EXPECT_TRUE(input == nullptr || !input->is_constant()) << node.label();
    }
  });
}

TEST(RmsNorm, IsOneStepAsExportersSpellIt) {
  for_seeds(30, [](Network& net) {
    const int64_t size = 1 + some_size(net, 90);
    Value* x = operand(net, {net.between(1, 5), size});
    Value* squares = net.one_in(2) ? net.op("Pow", {x, net.number(2)}) : net.op("Mul", {x, x});
    Value* root =
        net.op("Sqrt", {net.op("Add", {net.op("ReduceMean", {squares, net.list({-1})}), net.number(1e-3F)})});
    Value* inverse = net.one_in(2) ? net.op("Reciprocal", {root}) : net.op("Div", {net.number(1), root});
    net.output(net.op("Mul", {net.constant({size}, -1, 1),
                              net.one_in(3) ? net.op("Div", {x, root}) : net.op("Mul", {x, inverse})}));
    auto steps = expect_as_reference(net);
    EXPECT_EQ(steps["rms_norm"], 1);
    EXPECT_EQ(steps["elementwise"], 0);
  });
}

TEST(Rotary, TakesAnyLayoutAndPartOfAHead) {
  for_seeds(40, [](Network& net) {
    const int64_t batch = net.between(1, 2), steps = net.between(1, 4), pairs = some_size(net, 20);
    Rotary op;
    op.interleaved = net.one_in(2);
    op.given = Rotary::Given::lasts;
    std::vector<int32_t> lasts(batch);
    for (int32_t& last : lasts) last = static_cast<int32_t>(net.between(0, 8));
    Value* x = operand(net, {batch, steps, net.between(1, 3), 2 * pairs + net.pick({0, 0, 3})});
    expect_kernel(
        net,
        add_op(net, op,
               {x, net.constant({9, pairs}, -1, 1), net.input({9, pairs}), net.input(list_tensor(lasts))})
            ->output(),
        "rotary");
  });
}

TEST(CachedAttention, TakesAnyRuleLengthAndLayout) {
  for_seeds(50, [](Network& net) {
    const int64_t batch = net.between(1, 2), shared = net.between(1, 2), heads = shared * net.between(1, 3),
                  size = some_size(net, 20);
    const int64_t steps = net.pick({1, 1, 2, 19}), past = net.pick({0, 3, 127, 260}), total = past + steps;
    CachedAttention op;
    op.is_causal = !net.one_in(5);
    op.window = op.is_causal && net.one_in(3) ? net.pick({1, 5, 110}) : 0;
    op.cap = net.one_in(4) ? 2 : 0;
    op.evicts = op.window > 0 && net.one_in(2);
    std::vector<int32_t> lasts(batch);
    for (int32_t& last : lasts)
      last = static_cast<int32_t>(net.between(net.one_in(2) ? total : 0, total) - 1);
    const Tensor bias =
        net.tensor({net.pick<int64_t>({1, batch}), net.pick<int64_t>({1, heads}), steps, total});
    std::fill_n(bias.values<float>().begin(), net.pick<int64_t>({0, total / 2, total}), -INFINITY);
    const Shape cache{batch, shared, (op.evicts ? op.window : past) + net.pick({0, 0, 20}), size};
    const Node* node =
        add_op(net, op,
               {operand(net, {batch, steps, heads, size}), operand(net, {batch, steps, shared, size}),
                operand(net, {batch, steps, shared, size}), net.input(list_tensor(lasts)), net.list({total}),
                operand(net, cache), operand(net, cache), net.one_in(3) ? net.input(bias) : nullptr,
                net.one_in(3) ? net.input({heads}) : nullptr},
               3);
    for (Value* output : node->outputs) net.output(output);
    EXPECT_EQ(expect_as_reference(net)["attention.cached"], 1);
  });
}

TEST(CachedAttention, ATokenHasTheSameBitsInAPromptAsAfterIt) {
  Network net;
  const int64_t steps = 130;
  const Dim any = Dim::unknown();
  Value* fresh = net.input(net.tensor({1, steps, 5, 8}), Dims{1, any, 5, 8});
  Value* past = net.input(net.tensor({2, 1, 0, 8}), Dims{2, 1, any, 8});
  const Node* node =
      add_op(net, CachedAttention(),
             {net.slice(fresh, 2, 0, 3), net.slice(fresh, 2, 3, 4), net.slice(fresh, 2, 4, 5),
              net.list({steps - 1}), net.list({steps}), net.slice(past, 0, 0, 1), net.slice(past, 0, 1, 2)},
             3);
  net.output(net.slice(node->output(), 1, -1, INT32_MAX));
  net.output(net.slice(net.concat({node->output(1), node->output(2)}, 0), 2, 0, steps - 1));
  const auto program = tuned_program(net.graph);
  const Tensors prompt = run(*program, net.inputs);
  const Tensor last = Tensor::borrow(DataType::float32, Shape{1, 1, 5, 8},
                                     &net.inputs[0].values<float>()[(steps - 1) * 40], nullptr);
  EXPECT_EQ(difference(run(*program, {last, prompt[1]})[0], prompt[0], 0), "");
}

}  // namespace
}  // namespace plait::testing
