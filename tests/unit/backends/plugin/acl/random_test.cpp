// The library picks among many kernels by shapes and attributes, and each layer changes the padding that its
// neighbours see. So chains of random layers are held against the reference too.
#include <gtest/gtest.h>

#include <cmath>

#include "unit/backends/plugin/support/net.hpp"

namespace plait::test {
namespace {

class RandomLayers {
 public:
  RandomLayers(unsigned seed, DataType type) : random_(seed), type_(type) {
    shape_ = {pick({1, 1, 2, 3}), pick({1, 2, 3, 4, 5, 8, 17}), between(1, 9), between(1, 9)};
    x_ = net.input(shape_, type);
  }

  void add_convolution() {
    const int64_t channels = shape_[1];
    const bool is_depthwise = between(0, 1) == 0;
    shape_[1] = is_depthwise ? channels * pick({1, 1, 1, 2}) : pick({1, 2, 5, 16});
    List kernel;
    Settings settings = slide(kernel, pick({1, 1, 1, 2}), 2);
    settings.emplace_back("group", is_depthwise ? channels : 1);
    kernel.insert(kernel.begin(), {shape_[1], is_depthwise ? 1 : channels});
    multiply("Conv", kernel, kernel[1] * kernel[2] * kernel[3], settings);
  }

  void add_pooling() {
    List kernel;
    const Settings settings = slide(kernel, 1, -1);
    x_ =
        net.op(type_ == DataType::uint8 ? "MaxPool" : pick<const char*>({"MaxPool", "AveragePool", "LpPool"}),
               {x_}, settings);
  }

  void add_arithmetic() {
    List other(shape_.begin() + between(0, 4), shape_.end());
    for (int64_t& size : other) size = pick({size, size, int64_t{1}});
    Names inputs{x_, between(0, 1) == 0 ? net.input(other) : net.constant(other)};
    std::swap(inputs[0], inputs[between(0, 1)]);
    x_ = net.op(pick({"Add", "Max"}), inputs);
  }

  void add_concat() {
    const int64_t axis = between(0, 3);
    List other = shape_;
    other[axis] = between(1, 3);
    shape_[axis] += other[axis];
    x_ = net.op("Concat", {net.input(other, type_), x_}, {{"axis", axis}});
  }

  /// It must come last.
  void add_dense() {
    const int64_t axis = between(1, 3), columns = pick({1, 2, 7, 32});
    int64_t depth = 1;
    for (int64_t i = axis; i < 4; ++i) depth *= shape_[i];
    x_ = net.op("Flatten", {x_}, {{"axis", axis}});
    multiply("MatMul", {depth, columns}, depth, {});
  }

  /// One that moves or picks elements, and so is exact.
  void add_exact() { between(0, 1) == 0 ? add_pooling() : add_concat(); }

  void add_any() {
    const int64_t kind = between(0, 4);
    kind < 2 ? add_convolution() : kind == 2 ? add_arithmetic() : add_exact();
    if (between(0, 3) == 0) net.output(x_);
    if (between(0, 2) == 0) x_ = net.op("Relu", {x_});
  }

  Net net;

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  template <class T>
  std::string scalar(T value) {
    return net.constant(Tensor::borrow(data_type_of<T>, List{}, &value));
  }

  /// Square windows with equal strides have kernels of their own, so most are like that. Padding is at most
  /// `excess` wider than the window.
  Settings slide(List& kernel, int64_t dilation, int64_t excess) {
    const bool is_square = between(0, 2) > 0;
    List strides, pads(4);
    for (size_t axis = 0; axis < 2; ++axis) {
      kernel.push_back(axis == 1 && is_square ? kernel[0] : pick({1, 2, 3, 3, 5}));
      strides.push_back(axis == 1 && is_square ? strides[0] : pick({1, 1, 2, 3}));
      const int64_t span = (kernel[axis] - 1) * dilation + 1;
      int64_t& size = shape_[axis + 2];
      for (const size_t side : {axis, axis + 2})
        pads[side] = pick({int64_t{0}, span / 2, span / 2, between(0, span + excess)});
      if (size + pads[axis] + pads[axis + 2] < span) pads[axis] = pads[axis + 2] = span / 2;
      size = (size + pads[axis] + pads[axis + 2] - span) / strides[axis] + 1;
    }
    return {{"kernel_shape", kernel},
            {"strides", strides},
            {"pads", pads},
            {"dilations", List{dilation, dilation}}};
  }

  void multiply(const std::string& op, const List& weights, int64_t depth, const Settings& settings) {
    const bool is_quantized = type_ == DataType::uint8;
    Names inputs{x_};
    if (is_quantized) {
      const auto zero = [&] { return scalar(static_cast<uint8_t>(pick({0, 100, 128, 128, 255}))); };
      const float scale = pick({0.0003F, 0.01F, 0.05F}) * std::sqrt(static_cast<float>(depth));
      inputs.insert(inputs.end(), {scalar(0.02F), zero(), net.constant(net.random(weights, type_)),
                                   scalar(0.01F), zero(), scalar(scale), zero()});
    } else {
      inputs.push_back(net.weights(weights));
    }
    if (op == "Conv" && between(0, 1) == 0)
      inputs.push_back(net.constant(net.random({weights[0]}, is_quantized ? DataType::int32 : type_)));
    x_ = net.op(is_quantized ? "QLinear" + op : op, inputs, settings);
  }

  std::mt19937 random_;
  DataType type_;
  List shape_;
  std::string x_;
};

void for_seeds(DataType type, int steps, const std::function<void(RandomLayers&, unsigned seed)>& build) {
  load_plugin(PLAIT_ACL_PLUGIN);
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomLayers layers(seed, type);
    build(layers, seed);
    ASSERT_NO_FATAL_FAILURE(expect_offloaded(layers.net, "acl", steps));
  }
}

TEST(AclRandom, ChainsOfFloatLayers) {
  for_seeds(DataType::float32, 0, [](RandomLayers& layers, unsigned seed) {
    for (unsigned i = 0; i <= seed % 3; ++i) layers.add_any();
    if (seed % 4 == 0) layers.add_dense();
  });
}

// One product each, since a second would magnify the first one's step of rounding.
TEST(AclRandom, ChainsOfUint8Layers) {
  for_seeds(DataType::uint8, 1, [](RandomLayers& layers, unsigned seed) {
    if (seed % 2 == 0) layers.add_exact();
    if (seed % 5 == 0) return layers.add_dense();
    layers.add_convolution();
    if (seed % 3 == 0) layers.add_exact();
  });
}

}  // namespace
}  // namespace plait::test
