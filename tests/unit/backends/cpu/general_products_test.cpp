// What becomes a product or a pool only once its shapes are known: Einsum, other types, computed weights,
// volumes.
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

TEST(Einsum, TakesAnyEquation) {
  for_seeds(200, [](Network& net) {
    const DataType type = net.pick({DataType::float32, DataType::float32, DataType::int64, DataType::int32});
    Shape sizes(5);
    for (int64_t& size : sizes) size = some_size(net, 9);
    sizes[0] = some_size(net, 40);
    std::string equation, result;
    std::vector<Value*> inputs;
    for (int64_t terms = net.between(1, 4); terms > 0; --terms) {
      // In some terms a label has a size of 1, and broadcasts.
      const int64_t narrow = net.between(0, 20);
      Shape shape;
      for (int64_t axes = net.between(0, 3); axes > 0; --axes) {
        const int64_t label = net.between(0, 4);
        equation += static_cast<char>('a' + label);
        shape.push_back(label == narrow ? 1 : sizes[label]);
      }
      inputs.push_back(operand(net, shape, type));
      if (terms > 1) equation += ',';
    }
    for (const int64_t label : net.permutation(5)) {
      const auto letter = static_cast<char>('a' + label);
      if (equation.find(letter) != equation.npos && net.one_in(2)) result += letter;
    }
    SCOPED_TRACE(equation + "->" + result);
    net.output(net.op("Einsum", inputs, {{"equation", equation + "->" + result}}));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

TEST(ComputedProducts, TakeVectorsAndOtherTypes) {
  for_seeds(100, [](Network& net) {
    const int64_t depth = net.one_in(8) ? 5000 : some_size(net, 420), most = depth > 1000 ? 9 : 40;
    Shape left{net.between(1, 2), net.one_in(8) ? 200 : some_size(net, most), depth},
        right{net.pick<int64_t>({1, left[0]}), depth, some_size(net, most)};
    if (net.one_in(8) && depth < 100) left[1] = 1, right[2] = 1030;
    if (net.one_in(3)) left = {depth};
    if (net.one_in(3)) right = {depth};
    const DataType type = net.pick({DataType::float32, DataType::float64, DataType::int32, DataType::int64});
    const auto cast = [&](Value* x, DataType to) {
      return net.op("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
    };
    const auto factor = [&](const Shape& shape) {
      return type == DataType::float64 ? cast(operand(net, shape), type) : operand(net, shape, type);
    };
    Value* product = net.op("MatMul", {factor(left), factor(right)});
    expect_kernel(net, is_floating(type) ? cast(product, DataType::float32) : product,
                  type == DataType::float32 ? "matmul" : "matmul.plain");
  });
}

struct SomeWindow {
  SomeWindow(Network& net, int64_t axes) {
    List strides, dilations, pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      kernel.push_back(net.pick({1, 2, 3, 3}));
      strides.push_back(net.pick({1, 1, 2, 3}));
      dilations.push_back(net.pick({1, 1, 2}));
      for (const int64_t side : {axis, axes + axis}) pads[side] = net.between(0, kernel.back() - 1);
      sizes.push_back(net.between(5, 9));
    }
    settings = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  static Shape after(Shape leading, const List& rest) {
    for (const int64_t size : rest) leading.push_back(size);
    return leading;
  }

  List kernel, sizes;
  Settings settings;
};

TEST(ComputedConvolutions, TakeOneToThreeDimensionsEitherWay) {
  for_seeds(100, [](Network& net) {
    SomeWindow window(net, net.between(1, 3));
    const bool transposed = net.one_in(3), depthwise = net.one_in(4);
    const int64_t groups = depthwise ? some_size(net, 20) : net.pick({1, 1, 2});
    const int64_t channels = depthwise ? 1 : some_size(net, 18), filters = depthwise ? 1 : some_size(net, 34);
    const Shape weights = transposed ? Shape{groups * channels, filters} : Shape{groups * filters, channels};
    window.settings.emplace_back("group", groups);
    net.output(net.op(transposed ? "ConvTranspose" : "Conv",
                      {operand(net, SomeWindow::after({net.between(1, 2), groups * channels}, window.sizes)),
                       operand(net, SomeWindow::after(weights, window.kernel)),
                       net.one_in(2) ? operand(net, {groups * filters}) : nullptr},
                      window.settings));
    EXPECT_EQ(expect_as_reference(net)["conv.pack"], 1);
  });
}

TEST(GeneralPools, TakeVolumesAndNorms) {
  for_seeds(75, [](Network& net) {
    SomeWindow window(net, net.pick({1, 2, 3, 3}));
    const std::string kind = net.pick({"MaxPool", "AveragePool", "LpPool"});
    window.settings.insert(window.settings.end(),
                           {{"kernel_shape", window.kernel}, {"ceil_mode", net.between(0, 1)}});
    if (kind == "AveragePool") window.settings.emplace_back("count_include_pad", net.between(0, 1));
    if (kind == "LpPool") window.settings.emplace_back("p", net.between(1, 2));
    net.output(
        net.op(kind, {operand(net, SomeWindow::after({net.between(1, 2), some_size(net, 20)}, window.sizes))},
               window.settings));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

TEST(GeneralPools, StayTunedHoweverWideTheirWindows) {
  for_seeds(40, [](Network& net) {
    const int64_t kernel = net.between(16, 300), height = net.between(1, 2);
    Value* x = images(net, {1, net.pick({1, 3, 33}), 2, kernel + net.between(0, 300)});
    expect_kernel(
        net,
        net.op(net.pick({"MaxPool", "AveragePool"}), {x},
               {{"kernel_shape", List{height, kernel}},
                {"strides", List{1, net.pick({1, 1, 2, 50})}},
                {"ceil_mode", net.between(0, 1)},
                {"pads", List{height - 1, net.between(0, kernel - 1), 0, net.between(0, kernel - 1)}}}),
        "pool");
  });
}

TEST(DecodingAttention, SharesOneHeadAmongThreadsWithTheSameBits) {
  for_seeds(30, [](Network& net) {
    const int64_t keys = net.between(512, 900), size = some_size(net, 70);
    Value* given = net.one_in(2) ? net.input({1, 1, size, keys})
                                 : net.transpose(net.input({1, 1, keys, size}), {0, 1, 3, 2});
    Value* scores =
        net.op("MatMul", {net.input(net.tensor({1, 1, net.between(1, 2), size}, -0.3F, 0.3F)), given});
    expect_kernel(
        net, net.op("MatMul", {net.op("Softmax", {scores}), net.input({1, 1, keys, net.between(2, 100)})}),
        "attention");
  });
}

TEST(LargeWeights, ArePackedByThreadsThatShareThem) {
  Network net;
  net.output(net.dense(net.input({3, 700}), 1201));
  net.output(net.conv(net.input({1, 300, 2, 2}), 219, 3));
  expect_as_reference(net);
}

TEST(MaskedQueries, StayOnTheAttentionKernel) {
  for (const Shape& mask : {Shape{2, 1, 37, 1}, Shape{1}, Shape{}}) {
    Network net;
    Value* scores = net.op("MatMul", {net.input({2, 3, 37, 16}), net.input({2, 3, 16, 21})});
    Value* weights = net.op("Softmax", {net.op("Add", {scores, net.input(mask)})});
    expect_kernel(net, net.op("MatMul", {weights, net.input({2, 3, 21, 16})}), "attention");
  }
}

}  // namespace
}  // namespace plait::testing
