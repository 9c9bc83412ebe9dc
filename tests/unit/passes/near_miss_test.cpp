// What the rewrites say of the formulas that they nearly recognised.

#include "graph/near_misses.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

class NearMisses : public Pass {
 protected:
  /// Optimises, which must keep the values. Gives a line for each near miss.
  std::string why(const std::vector<Value*>& outputs) {
    const NearMissLog log;
    optimized(outputs);
    std::string text;
    for (const NearMiss& miss : log.entries())
      text += miss.rewrite + " at " + miss.node + ": " + miss.reason + "\n";
    return text;
  }

  Value* matmul(Value* a, Value* b) { return op("MatMul", {a, b}); }
  Value* softmax(Value* scores, int64_t axis = -1) { return op("Softmax", {scores}, {{"axis", axis}}); }

  Value* x = input("x", {varying, 5, 5});
};

TEST_F(NearMisses, WhatFusesHasNone) {
  Value* const attended = matmul(softmax(mul(matmul(x, x), 0.5F)), x);
  EXPECT_EQ(why({mul(attended, op("Sigmoid", {attended}))}), "");
}

TEST_F(NearMisses, AClassifiersSoftmaxIsNone) { EXPECT_EQ(why({softmax(matmul(x, weights({5, 3})))}), ""); }

TEST_F(NearMisses, NameAValueThatIsAnOutput) {
  Value* const shares = softmax(matmul(x, x));
  EXPECT_EQ(why({matmul(shares, x), shares}),
            "attention at MatMul2: the result of node 'Softmax1' (Softmax) is an output of the model\n");
}

TEST_F(NearMisses, NameARotationOfUnequalParts) {
  const auto columns = [&](int64_t first, int64_t last) {
    return op("Slice", {x, list({first}), list({last}), list({2})});
  };
  Value* const turned = op("Concat", {op("Neg", {columns(2, 5)}), columns(0, 2)}, {{"axis", 2}});
  EXPECT_EQ(why({op("Add", {op("Mul", {x, weights({5})}), op("Mul", {turned, weights({5})})})}),
            "rotary embedding at Add6: it does not exchange the two halves of the last axis\n");
}

TEST_F(NearMisses, NameASecondReader) {
  Value* const gate = op("Sigmoid", {x});
  Value* const gated = mul(x, gate);
  EXPECT_EQ(why({gated, op("Neg", {gate})}),
            "silu at Mul1: the result of node 'Sigmoid0' (Sigmoid) is also read by node 'Neg2' (Neg)\n");
}

TEST_F(NearMisses, GiveTheRewritesOwnReason) {
  EXPECT_EQ(why({matmul(softmax(matmul(x, x), 1), x)}),
            "attention at MatMul2: the softmax is over axis 1, which is not the last\n");
}

TEST_F(NearMisses, NameStrayNodesOnceAndInTheirOrder) {
  Value* const capped = mul(op("Tanh", {div(matmul(x, x), 50)}), 50);
  EXPECT_EQ(why({matmul(matmul(softmax(capped), x), weights({5, 5}))}),
            "attention at MatMul5: node 'Div1' (Div) is not part of the formula; "
            "node 'Tanh2' (Tanh) is not part of the formula\n");
  EXPECT_EQ(count(graph, "Softmax"), 1);
}

TEST_F(NearMisses, NameAStrayNodeAfterTheSoftmax) {
  EXPECT_EQ(why({matmul(mul(softmax(matmul(x, x)), weights({5})), x)}),
            "attention at MatMul3: node 'Mul2' (Mul) is not part of the formula\n");
}

TEST_F(NearMisses, GiveAnInexactConstant) {
  Value* const curve = add(op("Erf", {div(x, 1.414F)}), 1);
  EXPECT_EQ(why({mul(mul(x, curve), 0.5F)}),
            "gelu at Mul4: a constant is 1.414 where the formula has 1.414214\n");
  EXPECT_EQ(count(graph, "Erf"), 1);
}

TEST_F(NearMisses, ANodeThatALargerRewriteTakesIsNone) {
  Value* const y = op("Conv", {x, weights({5, 5, 1})});
  EXPECT_EQ(why({div(mul(y, op("Clip", {add(y, 3), number(0), number(6)})), 6)}), "");
  EXPECT_EQ(count(graph, "HardSwish"), 1);
}

TEST_F(NearMisses, AResidualAfterASharedConvolutionIsNone) {
  Value* const y = op("Conv", {x, weights({5, 5, 1})});
  EXPECT_EQ(why({add(y, x), y}), "");
}

}  // namespace
}  // namespace plait::testing
