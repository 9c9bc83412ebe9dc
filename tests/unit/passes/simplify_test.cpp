#include "graph/print.hpp"
#include "passes/optimize.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

const Settings axis_zero{{"axis", int64_t{0}}};
const Settings allow_zero{{"allowzero", int64_t{1}}};

using Fold = Pass;

TEST_F(Fold, ComputesChainsOfConstants) {
  Value* const x = input("x", {2});
  EXPECT_EQ(optimized({mul(x, op("Sqrt", {add(number(7), 9)}))}), "%0 = Mul(x, 4)\nreturn %0");
}

TEST_F(Fold, KnowsTheFixedSizesOfAVaryingShape) {
  Value* const size = op("Gather", {op("Shape", {input("x", {varying, 9})}), index(1)});
  EXPECT_EQ(optimized({op("Sqrt", {op("Cast", {size}, {{"to", int64_t{1}}})})}), "return 3");
}

TEST_F(Fold, SharesTheElementsOfAReshapedWeight) {
  Value* const weight = weights({64, 64});
  const void* const elements = weight->fact.constant.data();
  EXPECT_EQ(optimized({op("Reshape", {op("Identity", {weight}), list({-1, 2})})}), "return float32[2048, 2]");
  EXPECT_EQ(graph.outputs()[0]->fact.constant.data(), elements);
}

TEST_F(Fold, LeavesAHugeResultToTheRun) {
  EXPECT_TRUE(is_left_alone({op("ConstantOfShape", {list({1 << 20, 1 << 20})})}));
}

TEST_F(Fold, BoundsTheGrowthOfTheWholeGraph) {
  for (int i = 0; i < 20; ++i) graph.add_output(op("ConstantOfShape", {list({4 << 20})}));
  optimize(graph);
  EXPECT_EQ(count(graph, "ConstantOfShape"), 4);
}

TEST_F(Fold, NamesTheNodeThatFails) {
  graph.add_output(op("Div", {list({1}), list({0})}));
  try {
    optimize(graph);
    FAIL() << "dividing by zero was folded";
  } catch (const ModelError& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("node 'Div0' (Div): ")) << error.what();
  }
}

TEST_F(Fold, NeverRunsAnImpureOperator) {
  struct Noise final : Op {
    std::string_view name() const override { return "Noise"; }
    Continuity continuity() const override { return Continuity::sensitive; }
    void infer_types(const Inference& node) const override { node.output().type = DataType::float32; }
    void infer_shapes(const Inference& node) const override { node.output().set_shape({}); }
    void compute(const Arguments& node) const override { *node.output().as<float>() = 4; }
    bool is_pure() const override { return false; }
  };
  EXPECT_TRUE(is_left_alone({graph.add_node(std::make_shared<Noise>(), {})->output()}));
}

class Simplify : public Pass {
 protected:
  /// One size of x as a list, the way that TorchScript's exporter writes it.
  Value* size(Value* x, int64_t axis) {
    return op("Unsqueeze", {op("Gather", {op("Shape", {x}), index(axis)}), list({0})});
  }
  Value* reshape(Value* x, std::vector<Value*> sizes, const Settings& settings = {}) {
    return op("Reshape", {x, op("Concat", std::move(sizes), axis_zero)}, settings);
  }
  Value* transpose(Value* x, const List& order) { return op("Transpose", {x}, {{"perm", order}}); }
};

TEST_F(Simplify, RemovesNodesThatChangeNothing) {
  Value* y = op("Identity", {input("x", {varying, 4})});
  y = op("Cast", {y}, {{"to", int64_t{1}}});
  y = op("Concat", {transpose(y, {0, 1})}, axis_zero);
  y = op("Slice", {y, list({0}), list({INT64_MAX})});
  y = op("Expand", {op("Expand", {y, list({1, 4})}), op("Shape", {y})});
  y = op("Flatten", {op("Reshape", {y, list({-1, 4})})});
  EXPECT_EQ(optimized({op("Relu", {y})}, {0, 1, 3}), "%0 = Relu(x)\nreturn %0");
}

TEST_F(Simplify, KeepsASliceThatReverses) {
  EXPECT_TRUE(is_left_alone({op("Slice", {input("x", {4}), list({-1}), list({-9}), list({0}), list({-1})})}));
}

TEST_F(Simplify, KeepsWhatChecksSizesThatOnlyARunKnows) {
  Value* const x = input("x", {4});
  Value* const target = input("target", {1}, DataType::int64);
  Value* const squeezed = op("Squeeze", {input("y", {varying, 4}), list({0})});
  EXPECT_TRUE(is_left_alone(
      {op("Expand", {x, target}), op("Reshape", {x, target}), op("Unsqueeze", {squeezed, list({0})})}));
}

TEST_F(Simplify, MergesTransposes) {
  Value* const x = input("x", {2, 3, 4});
  EXPECT_EQ(optimized({transpose(transpose(x, {1, 0, 2}), {0, 2, 1}),
                       transpose(transpose(x, {1, 2, 0}), {2, 0, 1})}),
            "%0 = Transpose(x)\nreturn %0, x");
}

TEST_F(Simplify, MergesAChainOfReshapes) {
  Value* const flat = op("Flatten", {op("Unsqueeze", {input("x", {varying, 2, 6}), list({1})})});
  EXPECT_EQ(optimized({op("Reshape", {flat, list({-1, 3, 4})})}, {0, 1, 3}),
            "%0 = Reshape(x, [0, 3, 4])\nreturn %0");
}

TEST_F(Simplify, CopiesSizesInsteadOfComputingThem) {
  Value* const x = input("x", {varying, varying, 12});
  EXPECT_EQ(optimized({reshape(x, {size(x, 0), size(x, 1), list({-1, 4})})}),
            "%0 = Reshape(x, [0, 0, 3, 4])\nreturn %0");
  EXPECT_EQ(Shape(run(graph, 0)[0].shape()), (Shape{0, 0, 3, 4}));
}

TEST_F(Simplify, InfersTheOneSizeThatMoves) {
  Value* const x = input("x", {6, varying});
  EXPECT_EQ(optimized({reshape(x, {size(x, 1), list({2, 3})}, allow_zero)}, {0, 1, 3}),
            "%0 = Reshape(x, [-1, 2, 3])\nreturn %0");
}

TEST_F(Simplify, NeverInfersASizeBesideOneThatMayBeZero) {
  Value* const x = input("x", {varying, 4, varying});
  EXPECT_EQ(optimized({reshape(x, {size(x, 0), size(x, 2), list({4})}, allow_zero)}, {0, 1, 3}),
            "%0 = Shape(x)\n%1 = Shape(x)\n%2 = Concat(%0, %1, [4])\n%3 = Reshape(x, %2)\nreturn %3");
}

TEST_F(Simplify, KeepsALiteralZero) {
  EXPECT_TRUE(is_left_alone({op("Reshape", {input("x", {3, 0}), list({0, 5})}, allow_zero)}));
}

TEST_F(Simplify, ComputesEqualSizesOnce) {
  Value* const x = input("x", {varying, 4});
  Value* const y = op("Relu", {x});
  EXPECT_EQ(optimized({op("ConstantOfShape", {size(x, 0)}), op("Expand", {number(1), size(y, 0)})}),
            "%0 = Shape(x)\n%1 = ConstantOfShape(%0)\n%2 = Expand(1, %0)\nreturn %1, %2");
}

TEST_F(Simplify, DoesNotTakeTheSizesOfTwoInputsToBeEqual) {
  EXPECT_TRUE(is_left_alone({op("Shape", {input("x", {varying})}), op("Shape", {input("y", {varying})})}));
}

TEST_F(Simplify, SeesThroughTheWhereOfAnExpand) {
  Value* const sizes = op("Concat", {size(input("x", {varying}), 0), list({-1})}, axis_zero);
  Value* const target = op("Where", {op("Equal", {sizes, list({-1, -1})}), list({1, 1}), sizes});
  optimized({op("Expand", {weights({1, 5}), target})}, {0, 1, 3});
  EXPECT_EQ(to_string(graph.outputs()[0]->fact), "float32[s1, 5]");
}

TEST_F(Simplify, TransposesWithoutFlatteningFirst) {
  Value* const x = input("x", {varying, 2, varying, 4});
  Value* const swapped = transpose(reshape(x, {list({-1}), size(x, 2), list({4})}), {0, 2, 1});
  EXPECT_EQ(optimized({reshape(swapped, {size(x, 0), list({2, 4}), size(x, 2)})}),
            "%0 = Transpose(x)\nreturn %0");
}

TEST_F(Simplify, TakesOneIndexAsASlice) {
  EXPECT_EQ(optimized({op("Gather", {input("x", {3, varying}), index(-1)})}, {0, 2}),
            "%0 = Slice(x, [2], [3], [0])\n%1 = Squeeze(%0, [0])\nreturn %1");
}

TEST_F(Simplify, KeepsAGatherWhoseIndexMayBeOutOfRange) {
  EXPECT_TRUE(is_left_alone({op("Gather", {input("x", {varying, 3}), index(1)})}));
}

TEST_F(Simplify, KeepsTheValuesOfRandomChainsOfReshapes) {
  for (int trial = 0; trial < 200; ++trial) {
    graph = Graph();
    Value* const x = input("x", {varying, 2, varying, 3});
    std::vector<Value*> factors{size(x, 0), list({2}), size(x, 2), list({3}), list({1})};
    Value* y = x;
    for (int step = 0; step < 3; ++step) {
      std::shuffle(factors.begin(), factors.end(), random);
      std::vector<Value*> sizes{factors[0]};
      for (size_t i = 1; i < factors.size(); ++i) {
        if (random() % 2 == 0) {
          sizes.push_back(factors[i]);
        } else {
          sizes.back() = mul(sizes.back(), factors[i]);
        }
      }
      y = reshape(y, sizes, allow_zero);
      if (random() % 3 == 0) y = op("Transpose", {y});
    }
    optimized({y}, {0, 1, 5});
  }
}

TEST_F(Simplify, NeedsNoRecursionAlongALongChain) {
  Value* y = input("x", {2, 3});
  for (int i = 0; i < 30001; ++i) y = transpose(op("Identity", {y}), {1, 0});
  graph.add_output(y);
  optimize(graph);
  EXPECT_EQ(to_string(graph, true), "%0 = Transpose(x) : float32[3, 2]\nreturn %0");
}

}  // namespace
}  // namespace plait::testing
