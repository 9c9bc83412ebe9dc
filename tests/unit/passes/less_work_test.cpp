// The rewrites that reorder nodes so that a product has fewer rows.
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

class LessWork : public Pass {
 protected:
  /// The shapes that the nodes with this operator give.
  std::vector<std::string> results_of(std::string_view name) const {
    std::vector<std::string> shapes;
    for (const Node& node : graph.nodes()) {
      if (node.op->name() == name) shapes.push_back(to_string(node.output()->fact.shape));
    }
    return shapes;
  }
  using Shapes = std::vector<std::string>;
};

class PickEarly : public LessWork {
 protected:
  Value* token(Value* x, int64_t position, int64_t axis = 1) {
    return op("Gather", {x, index(position)}, {{"axis", axis}});
  }
  Value* dense(Value* x) { return op("MatMul", {x, weights({4, 4})}); }
  Value* block(Value* x) {
    Value* const normal = op("LayerNormalization", {x, weights({4}), weights({4})});
    return add(x, add(dense(op("Tanh", {dense(normal)})), weights({4})));
  }
};

TEST_F(PickEarly, GoesThroughResidualBlocks) {
  optimized({token(block(block(input("x", {2, 5, 4}))), 3)});
  EXPECT_EQ(results_of("MatMul"), Shapes(4, "[2, 1, 4]"));
}

TEST_F(PickEarly, TakesTheLastOfAnyNumberOfTokens) {
  optimized({token(block(input("x", {2, varying, 4})), -1)});
  EXPECT_EQ(results_of("MatMul"), Shapes(2, "[2, 1, 4]"));
}

TEST_F(PickEarly, TakesASliceOfOneAndPicksFromEachOperandThatHasTheAxis) {
  Value* const y = mul(add(dense(input("x", {2, 5, 4})), weights({5, 4})), input("scale", {2, 1, 4}));
  optimized({op("Slice", {y, list({-2}), list({4}), list({1}), list({9})})});
  EXPECT_EQ(results_of("MatMul"), Shapes{"[2, 1, 4]"});
}

TEST_F(PickEarly, StopsAtAValueWhoseOtherTokensAreRead) {
  Value* const x = input("x", {2, 5, 4});
  Value *const two = dense(x), *const shown = dense(x), *const whole = dense(x);
  optimized({token(two, 0), token(two, 1), token(shown, 0), shown, token(whole, 0), op("Neg", {whole})});
  EXPECT_EQ(results_of("MatMul"), Shapes(3, "[2, 5, 4]"));
}

TEST_F(PickEarly, StopsWhereTokensMix) {
  Value* const x = input("x", {2, 4, 4});
  optimized({token(op("Softmax", {dense(x)}, {{"axis", int64_t{1}}}), 0),
             token(op("LayerNormalization", {dense(x), weights({4, 4})}, {{"axis", int64_t{1}}}), 0),
             token(op("CumSum", {dense(x), list({1})}), 0), token(dense(x), 0, 2)});
  EXPECT_EQ(results_of("MatMul"), Shapes(4, "[2, 4, 4]"));
}

TEST_F(PickEarly, TakesARowFromTheLeftFactorAndASampleFromBoth) {
  Value* const x = input("x", {2, 4, 4});
  optimized({token(op("MatMul", {weights({4, 4}), x}), 0), token(op("MatMul", {x, x}), 0, 0)});
  EXPECT_EQ(results_of("MatMul"), (Shapes{"[2, 1, 4]", "[1, 4, 4]"}));
}

TEST_F(PickEarly, StopsAtASizeThatMayBroadcast) {
  Value* const sum = add(dense(input("x", {2, 3, 4})), input("y", {2, varying, 4}));
  optimized({token(sum, 2)});
  EXPECT_EQ(results_of("Add"), Shapes{"[2, 3, 4]"});
}

class PoolBeforeConv : public LessWork {
 protected:
  Value* conv(const Settings& settings = {}, const Shape& shape = {64, 3, 1, 1}) {
    return op("Conv", {x, weights(shape), weights({shape[0]})}, settings);
  }
  Value* pool(Value* y, Settings settings = {}, std::string_view type = "AveragePool") {
    settings.insert(settings.end(), {{"kernel_shape", List{2, 2}}, {"strides", List{2, 2}}});
    return op(type, {y}, settings);
  }

  Value* x = input("x", {1, 3, 7, 6});
};

TEST_F(PoolBeforeConv, ShrinksTheImageFirst) {
  optimized({pool(conv()), pool(conv(), {{"ceil_mode", int64_t{1}}, {"count_include_pad", int64_t{1}}}),
             op("GlobalAveragePool", {conv()})});
  EXPECT_EQ(results_of("Conv"), (Shapes{"[1, 64, 3, 3]", "[1, 64, 4, 3]", "[1, 64, 1, 1]"}));
}

TEST_F(PoolBeforeConv, LeavesWhatDoesNotCommuteOrPay) {
  Value* const shared = conv();
  EXPECT_TRUE(is_left_alone(
      {pool(conv(), {}, "MaxPool"), pool(op("Relu", {conv()})), pool(conv({{"pads", List(4, 1)}})),
       pool(conv({{"strides", List{2, 1}}})), pool(conv({}, {64, 3, 1, 2})), pool(conv({}, {8, 3, 1, 1})),
       pool(conv(), {{"pads", List(4, 1)}, {"count_include_pad", int64_t{1}}}), pool(shared), shared}));
}

}  // namespace
}  // namespace plait::testing
