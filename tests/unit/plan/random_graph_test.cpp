// Whole graphs: layouts, views and joins computed in place change no value, and common networks need no
// copies.
#include "support/offloading.hpp"

namespace plait::testing {
namespace {

/// Grows a graph of rank-4 values. Each new node reads earlier ones, mostly the latest.
class Grower {
 public:
  Grower(Network& net, Value* input) : net_(net), values_{input} {}

  /// The outputs are the last value and others of any kind, perhaps more than once.
  void grow() {
    for (int64_t nodes = net_.between(1, 20); nodes > 0; --nodes) {
      Value* x = some_value();
      const int64_t choice = net_.between(0, 2);
      Value* result = choice == 0 ? view(x) : choice == 1 ? layer(x) : combination(x);
      if (result != nullptr) values_.push_back(result);
    }
    net_.output(values_.back());
    for (int64_t more = net_.between(0, 3); more > 0; --more) {
      net_.output(!weights_.empty() && net_.one_in(6) ? weights_.begin()->second : any_value());
    }
  }

 private:
  Value* any_value() { return values_[net_.between(0, std::ssize(values_) - 1)]; }
  Value* some_value() { return net_.one_in(3) ? any_value() : values_.back(); }
  int64_t some_axis() { return net_.pick({1, 1, 1, 0, 2, 3}); }
  static bool is_filled(Dim size) { return size.is_constant() && size.value() > 0; }

  /// A value with the shape of `x`, except along `free_axis`.
  Value* partner(Value* x, int64_t free_axis = -1) {
    for (int attempt = 0; attempt < 8; ++attempt) {
      Value* other = any_value();
      Dims shape = other->fact.shape;
      if (free_axis >= 0) shape[free_axis] = x->fact.shape[free_axis];
      if (shape == x->fact.shape) return other;
    }
    return net_.op("Tanh", {x});
  }

  Value* view(Value* x) {
    const int64_t axis = some_axis();
    const Dim size = x->fact.shape[axis];
    switch (net_.between(0, 6)) {
      case 0:
        return net_.transpose(x, net_.permutation(4));
      case 1:
        return net_.slice(x, axis, net_.between(0, 1), net_.pick<int64_t>({3, INT64_MAX}),
                          net_.pick({1, 1, 2}));
      case 2:
        return net_.slice(x, axis, -1, INT64_MIN, -1);
      case 3: {
        if (!is_filled(size)) return nullptr;
        const int64_t head = net_.between(0, size.value());
        const Node* split =
            net_.node("Split", {x, net_.list({head, size.value() - head})}, {{"axis", axis}}, 2);
        values_.push_back(split->output(0));
        return split->output(1);
      }
      case 4:
        return net_.op("Expand", {net_.op("ReduceMean", {x, net_.list({axis})}), net_.op("Shape", {x})});
      case 5: {
        // The same elements under the sizes of a transpose, which strides can only sometimes express.
        Value* sizes = net_.op("Gather", {net_.op("Shape", {x}), net_.list(net_.permutation(4))});
        return net_.op("Reshape", {x, sizes}, {{"allowzero", int64_t{1}}});
      }
      default:
        return is_filled(size) ? net_.op("Gather", {x, net_.list({-1})}, {{"axis", axis}}) : nullptr;
    }
  }

  Value* shared_weights(const Shape& shape, int64_t depth) {
    Value*& weights = weights_[to_list(shape)];
    if (weights == nullptr) weights = net_.weights(shape, depth);
    return weights;
  }

  Value* layer(Value* x) {
    const Dims& shape = x->fact.shape;
    const int64_t channels = shape[1].value(), depth = shape[3].value(), width = net_.pick({1, 3, 4, 9});
    const int64_t kernel = net_.pick({1, 3});
    const Settings window{{"kernel_shape", List(2, kernel)}, {"pads", List(4, kernel / 2)}};
    switch (net_.between(0, 8)) {
      case 0:
      case 1:
        if (!is_filled(shape[1])) return nullptr;
        return net_.op("Conv",
                       {x, shared_weights({width, channels, kernel, kernel}, channels * kernel * kernel)},
                       window);
      case 2:
        return is_filled(shape[3]) ? net_.op("MatMul", {x, shared_weights({depth, width}, depth)}) : nullptr;
      case 3:
        return net_.op(net_.pick({"MaxPool", "AveragePool"}), {x}, window);
      case 4:
        return net_.op("Softmax", {x}, {{"axis", some_axis()}});
      case 5:
        if (!is_filled(shape[3])) return nullptr;
        return net_.op("LayerNormalization", {x, shared_weights({depth}, 1)}, {{"epsilon", 0.5F}});
      case 6: {
        if (!is_filled(shape[1])) return nullptr;
        Value* statistic = net_.constant({channels}, 0.5F, 1);
        return net_.op("BatchNormalization", {x, statistic, statistic, statistic, statistic});
      }
      default:
        return net_.op(net_.pick({"Relu", "Sigmoid", "Sin"}), {x});  // Sin has no tuned kernel
    }
  }

  Value* combination(Value* x) {
    if (net_.one_in(3)) return net_.op(net_.pick({"Add", "Add", "Max"}), {x, partner(x)});
    if (net_.one_in(8)) return net_.op("Mul", {x, net_.op("Sigmoid", {net_.op("GlobalAveragePool", {x})})});
    if (joins_++ >= 6) return nullptr;  // each can triple the size
    const int64_t axis = some_axis();
    // As in a DenseNet, it may extend an earlier join's list of parts.
    const bool extends =
        x->producer != nullptr && joined_axes_.contains(x) && joined_axes_[x] == axis && net_.one_in(2);
    std::vector<Value*> parts = extends ? x->producer->inputs : std::vector{x};
    for (int64_t more = net_.pick({0, 1, 1, 1, 2}); more > 0; --more) {
      parts.insert(extends || net_.one_in(2) ? parts.end() : parts.begin(), partner(x, axis));
    }
    Value* joined = net_.concat(parts, axis);
    joined_axes_[joined] = axis;
    return joined;
  }

  Network& net_;
  std::vector<Value*> values_;
  std::map<List, Value*> weights_;
  std::map<const Value*, int64_t> joined_axes_;
  int joins_ = 0;
};

Tensor some_image(Network& net, int64_t channels) {
  return net.tensor({net.one_in(20) ? 0 : net.between(1, 2), channels, net.between(1, 4), net.between(1, 5)});
}

TEST(RandomGraph, OfFixedSizesAgreesWithTheReference) {
  for_seeds(2000, [](Network& net) {
    Grower(net, net.input(some_image(net, net.pick({1, 3, 4, 9})))).grow();
    expect_as_reference(net);
  });
}

TEST(RandomGraph, OfChangingSizesAgreesWithTheReference) {
  for_seeds(600, [](Network& net) {
    const int64_t channels = net.pick({1, 3, 4, 9});
    const Dims dims{Dim::unknown(), channels, Dim::unknown(), Dim::unknown()};
    Grower(net, net.input(some_image(net, channels), dims)).grow();
    expect_as_reference(net.graph,
                        {net.inputs, {some_image(net, channels)}, {some_image(net, channels)}, net.inputs});
  });
}

TEST(RandomGraph, OfUnknownChannelsOrRankAgreesWithTheReference) {
  for_seeds(600, [](Network& net) {
    Value* input = net.input(some_image(net, net.pick({1, 3, 4, 9})));
    Grower(net, input).grow();
    input->fact.shape = Dims(net.pick({0, 4}), Dim::unknown());
    input->fact.ranked = !input->fact.shape.empty();
    expect_as_reference(net);
  });
}

TEST(RandomGraph, WithRandomClaimsEqualsTheCpu) {
  Mock &first = Mock::add(), &second = Mock::add({.alignment = 4});
  second.pads_rows = false;
  size_t most_stages = 0;
  for_seeds(500, [&](Network& net) {
    const int64_t channels = net.pick({1, 3, 4, 9});
    const Dims dims{Dim::unknown(), channels, Dim::unknown(), Dim::unknown()};
    Grower(net, net.input(some_image(net, channels), dims)).grow();
    first.claim = second.claim = [&, odds = net.between(2, 5)](Mock::Chain chain) {
      return Claim{net.one_in(odds) ? 0 : static_cast<size_t>(net.between(1, std::ssize(chain)) / 2),
                   "by chance"};
    };
    const Pipeline pipeline = offload(net.graph, {&first, &second});
    most_stages = std::max(most_stages, pipeline.stages().size());
    expect_as_on_cpu(pipeline, net.graph, net.inputs);
    expect_as_on_cpu(pipeline, net.graph, {some_image(net, channels)});
  });
  EXPECT_GT(most_stages, 8);
}

/// A network between a first convolution, which reads an image as it lies, and global pooling.
class Copies : public ::testing::Test {
 protected:
  void expect_none(Value* features) {
    net.output(net.op("GlobalAveragePool", {features}));
    EXPECT_EQ(expect_as_reference(net)["copy"], 0);
  }
  Value* layer(Value* x, int64_t filters, int64_t kernel) {
    return net.op("Relu", {net.conv(x, filters, kernel)});
  }

  Network net;
  Value* stem = net.conv(net.input({2, 3, 6, 7}), 12, 5);
};

TEST_F(Copies, NoneForNestedJoinsOfConvolutionsAndPooling) {
  Value* pooled = net.op("MaxPool", {stem}, {{"kernel_shape", List{3, 3}}, {"pads", List(4, 1)}});
  Value* inner = net.concat({layer(stem, 5, 1), layer(stem, 9, 3)}, 1);
  expect_none(layer(net.concat({layer(stem, 7, 1), inner, pooled}, 1), 10, 1));
}

TEST_F(Copies, NoneForJoinsThatExtendEachOther) {
  std::vector<Value*> features{stem};
  for (int i = 0; i < 4; ++i) features.push_back(layer(net.concat(features, 1), 5, 3));
  expect_none(net.concat(features, 1));
}

TEST_F(Copies, NoneForAJoinOfAJoin) {
  Value* features = stem;
  for (int i = 0; i < 4; ++i) features = net.concat({features, layer(features, 5, 3)}, 1);
  expect_none(features);
}

TEST_F(Copies, NoneForLayerNormBetweenPermutes) {
  Value* normal = net.op("LayerNormalization", {net.transpose(stem, {0, 2, 3, 1}), net.constant({12}, 1, 2)});
  Value* mixed = net.dense(net.op("Gelu", {net.dense(normal, 20)}), 12);
  expect_none(layer(net.op("Add", {net.transpose(mixed, {0, 3, 1, 2}), stem}), 10, 1));
}

TEST(Attention, SplitsAndMergesHeadsWithoutACopy) {
  Network net;
  Value* x = net.input(net.tensor({2, 7, 24}), Dims{Dim::unknown(), Dim::unknown(), 24});
  const auto heads = [&](const List& axes) {
    return net.transpose(net.reshape(net.dense(x, 24), {0, 0, 3, 8}), axes);
  };
  Value* scores =
      net.op("Mul", {net.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), net.number(0.35F)});
  Value* mixed = net.op("MatMul", {net.op("Softmax", {scores}), heads({0, 2, 1, 3})});
  net.output(net.dense(net.reshape(net.transpose(mixed, {0, 2, 1, 3}), {0, 0, 24}), 24));
  auto steps = expect_as_reference(net);
  EXPECT_EQ(steps["attention"], 1);
  EXPECT_EQ(steps["copy"], 0);
}

}  // namespace
}  // namespace plait::testing
