// The CPU's kernel for a mixture of experts against the reference, on seeded random shapes.
#include "ops/quantized/experts.hpp"

#include <cmath>

#include "base/rounding.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

struct RandomExperts {
  RandomExperts(Network& net, bool is_quantized)
      : count(net.between(1, 5)),
        columns(some_size(net, 80)),
        depth(net.one_in(10) ? 900 : some_size(net, 100)) {
    if (net.one_in(2)) bias = net.constant({count, columns}, -1, 1);
    if (!is_quantized) {
      weights = net.constant({count, columns, depth}, -0.3F, 0.3F);
      return;
    }
    const BlockFormat format{net.pick({2, 4, 4, 8}), net.pick({0, 0, 16, 32, 128})};
    op.format = format;
    depth = round_up(depth, format.block > 0 ? format.block : 8 / format.bits);
    weights = net.constant(net.tensor({count, columns, format.bytes_for(depth)}, 0, 0, DataType::uint8));
    const float most = 0.3F / static_cast<float>(format.default_zero());
    scales = net.constant({count, columns, op.blocks(depth)}, -most, most);
    const Shape points = format.block > 0 ? Shape{count, columns, format.bytes_for(op.blocks(depth))}
                                          : Shape{count, format.bytes_for(columns)};
    if (net.one_in(2)) zeros = net.constant(net.tensor(points, 0, 0, DataType::uint8));
  }

  Tensor choices(Network& net, int64_t tokens, int64_t each) const {
    Tensor chosen(DataType::int64, {tokens, each});
    for (int64_t& expert : chosen.values<int64_t>()) expert = net.between(0, count - 1);
    return chosen;
  }

  Value* times(Network& net, Value* x, Value* chosen) const {
    return net.graph.add_node(std::make_shared<ExpertProduct>(op), {x, chosen, weights, bias, scales, zeros})
        ->output();
  }

  ExpertProduct op;
  int64_t count, columns, depth;
  Value *weights = nullptr, *bias = nullptr, *scales = nullptr, *zeros = nullptr;
};

TEST(ExpertProduct, TakesAnyWidthLayoutAndRouting) {
  for_seeds(50, [](Network& net) {
    const RandomExperts experts(net, !net.one_in(3));
    // With 300 tokens an expert may need several rounds.
    const int64_t tokens = experts.depth * experts.columns < 600 ? 300 : some_size(net, 9),
                  each = net.between(1, 3);
    Value* x = operand(net, {tokens, net.pick<int64_t>({1, each}), experts.depth});
    expect_kernel(net, experts.times(net, x, net.input(experts.choices(net, tokens, each))), "experts");
  });
}

TEST(ExpertProduct, OfRoundedRowsLosesNothingButTheRounding) {
  for_seeds(30, [](Network& net) {
    RandomExperts experts(net, true);
    experts.op.may_round_input = true;
    const int64_t tokens = some_size(net, 9);
    // Each 16 have 127 times a unit, and else its multiples, so rounding them to bytes is exact.
    const Tensor x(DataType::float32, {tokens, 1, experts.depth});
    for (size_t i = 0; i < x.size(); ++i)
      x.values<float>()[i] =
          static_cast<float>(i % experts.depth % 16 == 0 ? 127 : net.between(-127, 127)) / 128;
    expect_kernel(net, experts.times(net, net.input(x), net.input(experts.choices(net, tokens, 2))),
                  "experts.rounded");
  });
}

Tensor token_of(const Tensor& tensor, int64_t token) {
  Shape shape = tensor.shape();
  const size_t bytes = tensor.bytes() / shape[0];
  shape[0] = 1;
  return Tensor::borrow(tensor.type(), shape, static_cast<const std::byte*>(tensor.data()) + token * bytes)
      .clone();
}

TEST(ExpertProduct, ATokenHasTheSameBitsInAnyBatch) {
  for_seeds(12, [](Network& net) {
    RandomExperts experts(net, !net.one_in(3));
    experts.op.may_round_input = net.one_in(2);
    const Tensor x = net.tensor({70, 1, experts.depth}), chosen = experts.choices(net, 70, 2);
    x.values<float>().back() = NAN;
    Value* rows = net.input(x, Dims{Dim::unknown(), 1, experts.depth});
    net.output(experts.times(net, rows, net.input(chosen, Dims{Dim::unknown(), 2})));
    for (const auto& machines : {plain_machines(), unit_machines()}) {
      for (const kernels::Machine& machine : machines) {
        const auto program = tuned_program(net.graph, machine);
        const Tensor together = run(*program, net.inputs)[0];
        for (const int64_t token : {0, 33, 68}) {
          const Tensor alone = run(*program, {token_of(x, token), token_of(chosen, token)})[0];
          EXPECT_EQ(difference(alone, token_of(together, token), 0), "") << name_of(machine);
        }
      }
    }
  });
}

}  // namespace
}  // namespace plait::testing
