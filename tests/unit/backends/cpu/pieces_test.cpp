// Products on bfloat16 pieces: the error at each precision, the values that they must leave to the vector
// kernel, and the choice between the two.
#include <bit>
#include <cmath>
#include <cstring>

#include "engine/pool/team.hpp"
#include "kernels/product/float_product.hpp"
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

using kernels::Machine;
using kernels::Precision;

/// Each forced unit, at each precision that it takes.
std::vector<Machine> piece_machines(int64_t cache_bytes = 0) {
  std::vector<Machine> machines;
  for (Machine machine : unit_machines(cache_bytes)) {
    for (const Precision precision : {Precision::highest, Precision::high, Precision::medium}) {
      machine.precision = precision;
      if (machine.piece_product() != nullptr) machines.push_back(machine);
    }
  }
  return machines;
}

std::string describe(const Machine& machine) {
  return fmt::format("{} with {} pieces", name_of(machine), machine.pieces());
}

/// The root of the mean square of the differences, over that of the expected values.
double relative_error(const Tensor& found, const Tensor& expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted =
        expected.type() == DataType::float64 ? expected.values<double>()[i] : expected.values<float>()[i];
    error += std::pow(found.values<float>()[i] - wanted, 2);
    size += wanted * wanted;
  }
  return std::sqrt(error / size);
}

/// Each factor may be off by half a unit in its last place. With three pieces, float32's own rounding is the
/// limit.
double error_bound(const Machine& machine) {
  return machine.pieces() == 1 ? 0x1p-7 : machine.pieces() == 2 ? 0x1p-15 : 2e-6;
}

void expect_within_precision(Network& net, Value* y, std::string_view kernel) {
  if (pool_size() < 3) set_pool_size(3, 3);
  net.output(y);
  const Tensor expected = run(*reference_program(net.graph), net.inputs)[0];
  const std::vector<Machine> machines = piece_machines(), with_small_caches = piece_machines(1 << 14);
  for (size_t i = 0; i < machines.size(); ++i) {
    SCOPED_TRACE(describe(machines[i]));
    Census census;
    const Tensor found =
        run(*tuned_program(net.graph, machines[i]), net.inputs, {.threads = 1, .observer = &census})[0];
    EXPECT_EQ(census.steps[kernel], 1);
    EXPECT_LT(relative_error(found, expected), error_bound(machines[i]));
    EXPECT_EQ(difference(run(*tuned_program(net.graph, with_small_caches[i]), net.inputs, {.threads = 3})[0],
                         found, 0),
              "");
  }
}

TEST(Pieces, DenseLayersKeepEachPrecisionAndTheirBits) {
  for_seeds(12, [](Network& net) {
    const int64_t rows = net.between(1, 70), depth = net.one_in(4) ? 800 : net.between(8, 100),
                  columns = net.between(20, 140);
    Value* y =
        net.op("Add", {net.dense(operand(net, {rows, depth}), columns), net.constant({columns}, -1, 1)});
    expect_within_precision(
        net, net.op(net.pick({"Relu", "Gelu"}), {net.op("Add", {y, net.input({rows, columns})})}),
        "dense.pieces");
  });
}

TEST(Pieces, ConvolutionsKeepEachPrecisionAndTheirBits) {
  // The second has several runs of channels, and chunks that end in the middle of a tap.
  for (const auto& [channels, kernel, side] : {std::tuple{3, 3, 11}, {150, 5, 3}, {100, 3, 4}, {40, 1, 9}}) {
    Network net;
    expect_within_precision(net, net.conv(net.input({1, channels, side, side}), 37, kernel),
                            "conv.direct.pieces");
  }
}

Value* attention_of(Network& net, const Tensor& keys, const Tensor& values, Value* mask) {
  Value* scores = net.op("MatMul", {net.input(net.tensor({2, 70, 20}, -0.3F, 0.3F)), net.input(keys)});
  return net.op("MatMul", {net.op("Softmax", {net.op("Add", {scores, mask})}), net.input(values)});
}

TEST(Pieces, AttentionKeepsEachPrecisionAndItsBits) {
  Network net;
  expect_within_precision(
      net, attention_of(net, net.tensor({2, 20, 45}), net.tensor({2, 45, 36}), net.input({70, 45})),
      "attention.pieces");
}

Tensor exact_product(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.shape()[0], depth = a.shape()[1], columns = b.shape()[1];
  Tensor product(DataType::float64, {rows, columns});
  const auto left = a.values<float>(), right = b.values<float>();
  for (int64_t i = 0; i < rows * columns; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += double{left[i / columns * depth + k]} * right[k * columns + i % columns];
    product.values<double>()[i] = sum;
  }
  return product;
}

Tensor multiplied(const Tensor& x, const Tensor& weights, const Machine& machine) {
  Network net;
  net.output(net.op("MatMul", {net.input(x), net.constant(weights)}));
  return run(*tuned_program(net.graph, machine), net.inputs)[0];
}

TEST(Pieces, TheDefaultIsAsAccurateAsTheVectorKernel) {
  struct Case {
    int64_t depth;
    float left, right, low = -1;
  };
  // Small factors have pieces that would be denormal numbers, and so do their products. Sums of one sign have
  // the most rounding.
  for (const Case& each : {Case{64, 1, 1},
                           {768, 1, 1},
                           {768, 1, 1, 0},
                           {5000, 1, 1},
                           {96, 1e-35F, 1e9F, 0.01F},
                           {96, 1e9F, 1e-35F, 0.01F},
                           {96, 1e-17F, 1e-17F},
                           {768, 4e9F, 4e9F, 0.9F}}) {
    Network net;
    const Tensor x = net.tensor({16, each.depth}, each.low * each.left, each.left);
    const Tensor weights = net.tensor({each.depth, 32}, each.low * each.right, each.right);
    const Tensor exact = exact_product(x, weights);
    const double plain = relative_error(multiplied(x, weights, plain_machines().front()), exact);
    for (const Machine& machine : piece_machines()) {
      if (machine.precision == Precision::highest) {
        EXPECT_LE(relative_error(multiplied(x, weights, machine), exact), plain)
            << describe(machine) << ", depth " << each.depth << ", " << each.left;
      }
    }
  }
}

TEST(Pieces, ThreeAreAnyNormalFloatExactly) {
  Network net;
  const int64_t size = 64;
  const Tensor x(DataType::float32, {size, size}), identity = net.tensor({size, size}, 0, 0);
  for (int64_t i = 0; i < size; ++i) identity.values<float>()[i * size + i] = 1;
  for (float& value : x.values<float>()) {
    const int64_t fraction =
        net.one_in(4) ? net.pick({0, 1, 0x7FFFFF, 0x8000, 0x7FFF, 0x8080}) : net.between(0, 0x7FFFFF);
    value = std::bit_cast<float>(
        static_cast<uint32_t>(net.between(0, 1) << 31 | net.between(1, 158) << 23 | fraction));
  }
  for (const Machine& machine : piece_machines()) {
    if (machine.precision != Precision::highest) continue;
    EXPECT_EQ(difference(multiplied(x, identity, machine), x, 0), "") << describe(machine);
    EXPECT_EQ(difference(multiplied(identity, x, machine), x, 0), "") << describe(machine);
  }
}

Tensor row_of(const Tensor& matrix, int64_t row) {
  const int64_t columns = matrix.shape()[1];
  return Tensor::borrow(DataType::float32, Shape{columns}, &matrix.values<float>()[row * columns], nullptr)
      .clone();
}

constexpr float wild_values[] = {NAN,    INFINITY, -INFINITY, std::numeric_limits<float>::max(),
                                 -3e38F, 0x1p32F};

TEST(Pieces, ARowWithAWildValueGetsTheVectorKernelsBitsAndLeavesTheOthers) {
  Network net;
  const Tensor tame = net.tensor({40, 800}), x = tame.clone(), weights = net.tensor({800, 70});
  // Sixteenths, which every precision keeps. A zero turns an infinity into NaN.
  for (float& weight : weights.values<float>()) weight = std::round(weight * 16) / 16;
  const std::vector<int64_t> rows{0, 7, 8, 9, 33, 39};
  for (size_t i = 0; i < rows.size(); ++i) x.values<float>()[rows[i] * 800 + 159 * i] = wild_values[i];
  const Tensor plain = multiplied(x, weights, plain_machines().front());
  for (const Machine& machine : piece_machines()) {
    const Tensor found = multiplied(x, weights, machine), undisturbed = multiplied(tame, weights, machine);
    for (int64_t row = 0; row < 40; ++row) {
      const Tensor& expected = std::ranges::count(rows, row) > 0 ? plain : undisturbed;
      EXPECT_EQ(difference(row_of(found, row), row_of(expected, row), 0), "")
          << describe(machine) << ", row " << row;
    }
  }
}

TEST(Pieces, WildWeightsStayWithTheVectorKernel) {
  for (const float wild : wild_values) {
    Network net;
    const Tensor x = net.tensor({33, 40}), weights = net.tensor({40, 50});
    weights.values<float>().back() = wild;
    const Tensor plain = multiplied(x, weights, plain_machines().front());
    for (const Machine& machine : piece_machines())
      EXPECT_EQ(difference(multiplied(x, weights, machine), plain, 0), "") << describe(machine);
  }
}

TEST(Pieces, WildPixelsKeysAndValuesAgreeWithTheReference) {
  for (const float wild : {NAN, INFINITY}) {
    Network net;
    const Tensor image = net.tensor({1, 20, 7, 7}), keys = net.tensor({2, 20, 45}),
                 values = net.tensor({2, 45, 36});
    image.values<float>()[200] = keys.values<float>()[5] = values.values<float>()[2000] = wild;
    net.output(net.conv(net.input(image), 33, 3));
    net.output(attention_of(net, keys, values, net.input({70, 45})));
    expect_as_reference(net);
  }
}

/// The best target with a tile unit that is not forced, and whose permission the test decides.
class MachineWithTiles {
 public:
  explicit MachineWithTiles(bool is_granted) : target_(*machine.simd) {
    kernel_ = *std::ranges::find(target_.piece_products, "amx_model", &kernels::MicroKernel::name);
    kernel_.is_model = false;
    kernel_.ask_permission = is_granted ? +[] { return ++requests > 0; } : +[] { return ++requests < 0; };
    target_.piece_products = {&kernel_, 1};
    machine.simd = &target_;
    machine.forced = {};
    requests = 0;
  }

  /// The one kernel that runs for a dense layer of this size.
  std::string_view kernel_for(int64_t rows, int64_t depth, int64_t columns) const {
    Network net;
    net.output(net.dense(net.input({rows, depth}), columns));
    Census census;
    const Tensor found = run(*tuned_program(net.graph, machine), net.inputs, {.observer = &census})[0];
    EXPECT_LT(relative_error(found, run(*tuned_program(net.graph), net.inputs)[0]), error_bound(machine));
    return census.steps.begin()->first;
  }

  static inline int requests = 0;
  Machine machine = plain_machines().front();

 private:
  kernels::SimdTarget target_;
  kernels::PieceMicroKernel kernel_;
};

TEST(Pieces, TakeOnlyProductsThatRepayThemAndAskOnlyThen) {
  const MachineWithTiles tiles(true);
  EXPECT_EQ(tiles.kernel_for(1, 256, 256), "dense");
  EXPECT_EQ(tiles.kernel_for(200, 8, 256), "dense");
  EXPECT_EQ(tiles.kernel_for(200, 256, 8), "dense");
  EXPECT_EQ(MachineWithTiles::requests, 0);
  EXPECT_EQ(tiles.kernel_for(128, 256, 256), "dense.pieces");
  EXPECT_GT(MachineWithTiles::requests, 0);
}

TEST(Pieces, ARefusedProcessUsesTheVectorKernel) {
  MachineWithTiles tiles(false);
  for (const Precision precision : {Precision::highest, Precision::medium}) {
    tiles.machine.precision = precision;
    EXPECT_EQ(tiles.kernel_for(128, 256, 256), "dense");
  }
}

TEST(PanelForm, NeverTakesMoreMemoryThanTheWeightsOwnType) {
  using kernels::Storage;
  const kernels::Survey any{true, false, false}, halves{true, true, false}, brains{true, false, true};
  MachineWithTiles tiles(true);
  const auto form = [&](Precision precision, kernels::Survey weights) {
    tiles.machine.precision = precision;
    return kernels::choose_form(tiles.machine, {768, 768, weights});
  };
  using Form = kernels::PanelForm;
  EXPECT_EQ(form(Precision::highest, any), (Form{Storage::floats, 3}));
  EXPECT_EQ(form(Precision::high, any), (Form{Storage::pieces, 2}));
  EXPECT_EQ(form(Precision::medium, any), (Form{Storage::pieces, 1}));
  EXPECT_EQ(form(Precision::highest, halves), (Form{Storage::float16, 2}));
  EXPECT_EQ(form(Precision::medium, halves), (Form{Storage::pieces, 1}));
  EXPECT_EQ(form(Precision::highest, brains), (Form{Storage::pieces, 1}));
  EXPECT_EQ(kernels::choose_form(plain_machines().front(), {768, 768, brains}), (Form{Storage::bfloat16, 0}));
}

}  // namespace
}  // namespace plait::testing
