#include <cfloat>
#include <cmath>

#include "ops/nn/attention.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

class Activation : public Pass {
 protected:
  Value* erf_gate(float divisor = 1.4142135F) { return add(op("Erf", {div(x, divisor)}), 1); }
  Value* tanh_gelu(Value* argument) { return mul(mul(x, 0.5F), add(op("Tanh", {argument}), 1)); }
  Value* relu6(float top = 6) { return op("Clip", {add(x, 3), number(0), number(top)}); }

  Value* x = input("x", {varying, 8});
};

TEST_F(Activation, SiluFusesInEitherOrderAndWithAFactor) {
  EXPECT_EQ(optimized({mul(x, op("Sigmoid", {x})), mul(op("Sigmoid", {mul(x, 1.702F)}), x)}),
            "%0 = Swish(x)\n%1 = Swish(x)\nreturn %0, %1");
}

TEST_F(Activation, AFusedNodeHasTheRootsNameAndKnowsItsOrigins) {
  Value* const gate = op("Sigmoid", {x});
  Value* const y = mul(x, gate);
  gate->name = "gate";
  y->name = "y";
  optimized({y});
  const Node& node = graph.nodes().front();
  EXPECT_EQ(node.name, "Mul1");
  EXPECT_EQ(node.output()->name, "y");
  EXPECT_EQ(node.origins, (decltype(node.origins){{"Sigmoid0", "Sigmoid"}, {"Mul1", "Mul"}}));
}

TEST_F(Activation, AGateOfAnotherValueIsNotSilu) {
  EXPECT_TRUE(is_left_alone({mul(x, op("Sigmoid", {input("y", {8})}))}));
}

TEST_F(Activation, AnOutputIsNotFusedAway) {
  Value* const gate = op("Sigmoid", {x});
  EXPECT_TRUE(is_left_alone({mul(x, gate), gate}));
}

TEST_F(Activation, AValueWithASecondReaderIsNotFusedAway) {
  Value* const gate = op("Sigmoid", {x});
  EXPECT_TRUE(is_left_alone({mul(x, gate), op("Neg", {gate})}));
}

TEST_F(Activation, AScalarThatAddsAxesIsNotFusedAway) {
  EXPECT_TRUE(is_left_alone({mul(x, op("Sigmoid", {mul(x, number(2, {1, 1, 1}))}))}));
}

TEST_F(Activation, HardSwishFusesInEachSpelling) {
  Value* const gate = op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
  optimized({mul(x, gate), div(mul(x, relu6()), 6), mul(x, div(relu6(), 6)), mul(mul(x, 1.0F / 6), relu6())});
  EXPECT_EQ(count(graph, "HardSwish"), 4);
  EXPECT_EQ(graph.nodes().size(), 4);
}

TEST_F(Activation, OtherConstantsAreNotHardSwish) {
  EXPECT_TRUE(
      is_left_alone({mul(x, op("HardSigmoid", {x})), div(mul(x, relu6(5)), 6), div(mul(x, relu6()), 5)}));
}

TEST_F(Activation, GeluFusesInEachGrouping) {
  Value* const by_product = add(op("Erf", {mul(x, 0.70710678F)}), 1);
  optimized({mul(mul(x, erf_gate()), 0.5F), mul(x, mul(erf_gate(), 0.5F)), mul(erf_gate(), mul(x, 0.5F)),
             div(mul(by_product, x), 2)});
  EXPECT_EQ(count(graph, "Gelu"), 4);
  EXPECT_EQ(graph.nodes().size(), 4);
}

TEST_F(Activation, TanhGeluFusesInEachGrouping) {
  constexpr float cubic = 0.044715F, slope = 0.7978846F;
  optimized({tanh_gelu(mul(add(x, mul(op("Pow", {x, number(3)}), cubic)), slope)),
             tanh_gelu(mul(add(x, mul(mul(x, mul(x, x)), cubic)), slope)),
             tanh_gelu(mul(add(x, mul(mul(mul(x, cubic), x), x)), slope)),
             tanh_gelu(mul(mul(x, slope), add(mul(mul(x, cubic), x), 1)))});
  EXPECT_EQ(count(graph, "Gelu"), 4);
  EXPECT_EQ(graph.nodes().size(), 4);
}

TEST_F(Activation, OtherConstantsAreNotGelu) {
  EXPECT_TRUE(is_left_alone({mul(mul(x, erf_gate(1.414F)), 0.5F), mul(mul(x, erf_gate()), 0.25F),
                             tanh_gelu(mul(add(x, mul(op("Pow", {x, number(2)}), 0.044715F)), 0.7978846F))}));
}

class Normalization : public Pass {
 protected:
  Value* normalized(const List& mean_axes, const List& variance_axes, int64_t keep = 1) {
    Value* const centred = op("Sub", {x, op("ReduceMean", {x, list(mean_axes)}, {{"keepdims", keep}})});
    Value* const variance = op("ReduceMean", {op("Pow", {centred, number(2)}), list(variance_axes)});
    return div(centred, op("Sqrt", {add(variance, 0.25F)}));
  }

  Value* x = input("x", {varying, 10, 10});
};

TEST_F(Normalization, TakesItsScaleAndBias) {
  EXPECT_EQ(optimized({add(weights({10}), mul(normalized({-1}, {2}), weights({10})))}),
            "%0 = LayerNormalization(x, float32[10], float32[10])\nreturn %0");
  EXPECT_EQ(graph.nodes().front().origins.size(), 9);
}

TEST_F(Normalization, FusesOverSeveralAxesWithoutAScale) {
  EXPECT_EQ(optimized({normalized({1, 2}, {-1, -2})}),
            "%0 = LayerNormalization(x, float32[10, 10])\nreturn %0");
}

TEST_F(Normalization, LeavesOutAScaleAlongAnotherAxis) {
  EXPECT_EQ(optimized({mul(normalized({-1}, {-1}), weights({10, 1}))}),
            "%0 = LayerNormalization(x, float32[10])\n%1 = Mul(%0, float32[10, 1])\nreturn %1");
}

TEST_F(Normalization, DoesNotTakeAScaleAfterItsBias) {
  optimized({mul(add(normalized({-1}, {-1}), weights({10})), weights({10}))});
  EXPECT_EQ(count(graph, "Mul"), 1);
}

TEST_F(Normalization, MovesOneInnerAxisToTheEndAndBack) {
  optimized({normalized({1}, {1})});
  EXPECT_EQ(count(graph, "LayerNormalization"), 1);
  EXPECT_EQ(count(graph, "Transpose"), 2);
  EXPECT_EQ(graph.nodes().size(), 3);
}

TEST_F(Normalization, NeedsTheSameAxesKept) {
  EXPECT_TRUE(is_left_alone(
      {normalized({2}, {1}), normalized({0, 1}, {0, 1}), normalized({2}, {1, 2}), normalized({1}, {1}, 0)}));
}

class Attention : public Pass {
 protected:
  Value* matmul(Value* a, Value* b) { return op("MatMul", {a, b}); }
  Value* softmax(Value* x, int64_t axis = -1) { return op("Softmax", {x}, {{"axis", axis}}); }
  const DotProductAttention& fused() { return *graph.nodes().back().op->as<DotProductAttention>(); }

  Value* q = input("q", {varying, 5, 4});
  Value* k = input("k", {varying, 4, 5});
  Value* v = input("v", {varying, 5, 3});
};

TEST_F(Attention, TakesTheScaleFromTheScoresAndAMask) {
  Value* const scores = op("Cast", {div(matmul(q, k), 8)}, {{"to", int64_t{1}}});
  ASSERT_EQ(optimized({matmul(softmax(add(input("mask", {1, 5}), scores), 2), v)}),
            "%0 = DotProductAttention(q, k, v, mask)\nreturn %0");
  EXPECT_EQ(fused().scale, 0.125F);
}

TEST_F(Attention, TakesTheScaleFromQueriesAndKeys) {
  ASSERT_EQ(optimized({matmul(softmax(matmul(mul(q, 0.5F), div(k, 4))), v)}),
            "%0 = DotProductAttention(q, k, v)\nreturn %0");
  EXPECT_EQ(fused().scale, 0.125F);
}

TEST_F(Attention, LeavesOutAScaledQueryThatIsUsedElsewhere) {
  Value* const scaled = mul(q, 0.25F);
  EXPECT_EQ(optimized({matmul(softmax(matmul(scaled, k)), v), scaled}),
            "%0 = Mul(q, 0.25)\n%1 = DotProductAttention(%0, k, v)\nreturn %1, %0");
}

TEST_F(Attention, KeepsZerosForRowsThatAreMaskedThroughout) {
  Value* const weights = softmax(add(matmul(q, k), number(-INFINITY, {5, 5})));
  ASSERT_EQ(optimized({matmul(op("Where", {op("IsNaN", {weights}), number(0), weights}), v)}),
            "%0 = DotProductAttention(q, k, v, float32[5, 5])\nreturn %0");
  EXPECT_TRUE(fused().nan_to_zero);
}

TEST_F(Attention, TakesAMaskThatReplacesScoresAndDoesNotExpandIt) {
  Value* const scores = matmul(q, k);
  Value* const hidden = op("Expand", {op("Less", {input("x", {1, 5}), number(0)}), op("Shape", {scores})});
  ASSERT_EQ(optimized({matmul(softmax(op("Where", {hidden, number(-1e4F), scores})), v)}),
            "%0 = Less(x, 0)\n%1 = Where(%0, -10000, 0)\n%2 = DotProductAttention(q, k, v, %1)\nreturn %2");
  EXPECT_EQ(fused().fill, -1e4F);
}

TEST_F(Attention, TakesBothKindsOfMaskInEitherOrder) {
  Value* const seen = op("Less", {input("x", {5, 5}), number(0.5F)});
  Value* const bias = input("bias", {5});
  const auto select = [&](Value* x) { return op("Where", {seen, x, number(-FLT_MAX)}); };
  optimized({matmul(softmax(add(select(matmul(q, k)), bias)), v),
             matmul(softmax(select(add(matmul(q, k), bias))), v)});
  EXPECT_EQ(count(graph, "DotProductAttention"), 2);
}

TEST_F(Attention, LeavesOutAFillThatAMaskCouldEqual) {
  Value* const hidden = op("Less", {input("x", {5, 5}), number(0)});
  const auto select = [&](float fill) { return op("Where", {hidden, number(fill), matmul(q, k)}); };
  EXPECT_TRUE(is_left_alone({matmul(softmax(select(0)), v), matmul(softmax(select(2)), v),
                             matmul(softmax(add(select(-2), weights({5}))), v)}));
}

TEST_F(Attention, NearMissesAreLeftAlone) {
  Value* const wanted = softmax(matmul(q, k));
  Value* const filled = softmax(matmul(q, k));
  EXPECT_TRUE(is_left_alone(
      {matmul(softmax(matmul(q, k), 1), v), matmul(op("LogSoftmax", {matmul(q, k)}), v),
       matmul(softmax(mul(matmul(q, k), weights({5}))), v), matmul(softmax(matmul(q, k)), weights({5})),
       matmul(op("Where", {op("IsNaN", {filled}), number(1), filled}), v), matmul(wanted, v), wanted}));
}

class Convolution : public Pass {
 protected:
  Value* conv(Value* image, const Settings& settings = {}) {
    return op("Conv", {image, weights({10, 2, 3, 3})}, settings);
  }
  Value* batch_norm(Value* y) {
    return op("BatchNormalization", {y, weights({10}), weights({10}), weights({10}), weights({10})});
  }
  Value* pad(const List& amounts) { return op("Pad", {x, list(amounts)}); }

  Value* x = input("x", {varying, 2, 12, 12});
  const List border{0, 0, 1, 0, 0, 0, 2, 1};
};

TEST_F(Convolution, TakesInBatchNormAndConstantsPerChannel) {
  Value* y = mul(weights({10, 1, 1}), batch_norm(conv(x)));
  y = div(op("Sub", {add(y, weights({1, 10, 1, 1})), number(2)}), 3);
  EXPECT_EQ(optimized({y}), "%0 = Conv(x, float32[10, 2, 3, 3], float32[10])\nreturn %0");
}

TEST_F(Convolution, DoesNotChangeWeightsThatAnotherShares) {
  Value* const shared = weights({10, 2, 3, 3});
  optimized({batch_norm(op("Conv", {x, shared})), op("Conv", {x, shared})});
  EXPECT_EQ(graph.nodes().size(), 2);
}

TEST_F(Convolution, LeavesConstantsThatAreNotPerChannelOrNotFinite) {
  EXPECT_TRUE(is_left_alone({mul(conv(x), weights({10})), add(conv(x), number(1, {1, 1, 1, 1, 1})),
                             div(conv(x), 0.0F), op("Sub", {number(1), conv(x)})}));
}

TEST_F(Convolution, TakesInZeroPadding) {
  Value* const last_axis = op("Pad", {x, list({1, 2}), number(0), list({-1})});
  optimized({conv(pad(border), {{"pads", List{1, 0, 0, 1}}, {"strides", List{2, 2}}}),
             conv(last_axis, {{"auto_pad", std::string("VALID")}})});
  EXPECT_EQ(count(graph, "Pad"), 0);
}

TEST_F(Convolution, LeavesOtherPadding) {
  EXPECT_TRUE(is_left_alone({conv(op("Pad", {x, list(border), number(1)})),
                             conv(op("Pad", {x, list(border)}, {{"mode", std::string("edge")}})),
                             conv(pad({1, 0, 0, 0, 0, 0, 0, 0})), conv(pad({0, 0, -1, 0, 0, 0, 0, 0})),
                             conv(pad(border), {{"auto_pad", std::string("SAME_UPPER")}})}));
}

}  // namespace
}  // namespace plait::testing
