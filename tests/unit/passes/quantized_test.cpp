// Scales here are powers of two, so that float32 sums are exact too and the values must stay the same.
#include "graph/constants.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

class Quantized : public Pass {
 protected:
  Value* zero(uint8_t value) { return graph.add_constant(scalar_tensor(value)); }
  Value* quantize(Value* x, float scale = 0.125F, uint8_t level = 100) {
    return op("QuantizeLinear", {x, number(scale), zero(level)});
  }
  Value* dequantize(Value* x) { return op("DequantizeLinear", {x, number(0.125F), zero(100)}); }
  Value* real(const Dims& shape) { return dequantize(quantize(input("x", shape))); }

  Value* bytes(const Shape& shape) {
    const Tensor tensor(DataType::int8, shape);
    for (int8_t& value : tensor.values<int8_t>()) value = static_cast<int8_t>(random());
    return graph.add_constant(tensor);
  }
  /// 1/256, 1/512, 1/256 and so on, times a factor.
  Value* scales(int64_t count, float factor = 1) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = factor / (i % 2 == 0 ? 256.0F : 512.0F);
    return graph.add_constant(list_tensor(values));
  }
  Value* by_axis(const Shape& shape, int64_t axis) {
    return op("DequantizeLinear", {bytes(shape), scales(shape[axis]), bytes({shape[axis]})},
              {{"axis", axis}});
  }
  Value* bias(float factor, int32_t first = 3000) {
    Value* values = graph.add_constant(list_tensor<int32_t>({first, -700, 90}));
    return op("DequantizeLinear", {values, scales(3, factor)}, {{"axis", int64_t{0}}});
  }
  Value* conv(Value* offsets) {
    return op("Conv", {real({varying, 3, 5, 5}), by_axis({3, 3, 2, 2}, 0), offsets});
  }

  /// The operators that are left after the input's QuantizeLinear.
  std::string remaining(const std::vector<Value*>& outputs) {
    optimized(outputs);
    std::string names;
    for (const Node& node : graph.nodes()) names += fmt::format("{} ", node.op->name());
    const std::string first = "QuantizeLinear ";
    names.erase(0, names.starts_with(first) ? first.size() : 0);
    return names.substr(0, names.size() - 1);
  }
};

TEST_F(Quantized, ConvBetweenConversionsBecomesQLinear) {
  EXPECT_EQ(remaining({quantize(conv(bias(0.125F)))}), "QLinearConv");
}

TEST_F(Quantized, MatMulByTransposedWeightsBecomesQLinear) {
  EXPECT_EQ(remaining({quantize(op("MatMul", {real({varying, 4}), op("Transpose", {by_axis({4, 4}, 0)})}))}),
            "QLinearMatMul");
}

TEST_F(Quantized, ReluThatTheRangeImpliesGoes) {
  EXPECT_EQ(remaining({quantize(op("Relu", {conv(nullptr)}), 0.125F, 0)}), "QLinearConv");
}

TEST_F(Quantized, ClampInsideTheRangeStays) {
  EXPECT_EQ(remaining({quantize(op("Clip", {conv(nullptr), number(0), number(6)}), 0.125F, 0)}),
            "ConvInteger Cast Mul Clip QuantizeLinear");
}

TEST_F(Quantized, BiasInOtherUnitsIsAddedInFloats) {
  EXPECT_EQ(remaining({quantize(conv(bias(0.25F)))}), "ConvInteger Cast Mul Add QuantizeLinear");
}

TEST_F(Quantized, BiasThatCouldOverflowIsAddedInFloats) {
  EXPECT_EQ(remaining({quantize(conv(bias(0.125F, INT32_MAX)))}), "ConvInteger Cast Mul Add QuantizeLinear");
}

TEST_F(Quantized, ARealResultThatIsAnOutputStays) {
  Value* y = conv(nullptr);
  EXPECT_EQ(remaining({y, quantize(y)}), "ConvInteger Cast Mul QuantizeLinear");
}

TEST_F(Quantized, GemmMultipliesIntegers) {
  Value* y = op("Gemm", {real({varying, 3}), by_axis({3, 3}, 0), bias(0.125F)}, {{"transB", int64_t{1}}});
  EXPECT_EQ(remaining({y}), "MatMulInteger Cast Mul Add");
}

TEST_F(Quantized, ScalesAlongTheSumLeaveAFloatProduct) {
  EXPECT_EQ(remaining({op("MatMul", {real({varying, 4}), by_axis({4, 4}, 0)})}), "DequantizeLinear MatMul");
}

TEST_F(Quantized, ASumThatCouldOverflowStaysInFloats) {
  EXPECT_EQ(remaining({op("MatMul", {real({1, 33100}), by_axis({33100, 2}, 1)})}), "DequantizeLinear MatMul");
}

TEST_F(Quantized, PoolsAndViewsWorkOnTheIntegers) {
  Value* pooled = quantize(op("MaxPool", {real({varying, 2, 6})}, {{"kernel_shape", List{2}}}));
  EXPECT_EQ(remaining({quantize(op("Flatten", {dequantize(pooled)}))}), "MaxPool Flatten");
}

TEST_F(Quantized, AnotherScaleKeepsTheConversions) {
  EXPECT_EQ(remaining({quantize(op("Transpose", {real({varying, 2})}), 0.25F)}),
            "DequantizeLinear Transpose QuantizeLinear");
}

TEST_F(Quantized, ConcatConvertsOnlyThePartsThatDiffer) {
  Value* x = quantize(input("x", {varying, 2}));
  Value* other = op("DequantizeLinear", {x, number(0.5F)});
  EXPECT_EQ(remaining({quantize(op("Concat", {dequantize(x), other}, {{"axis", int64_t{1}}}))}),
            "DequantizeLinear QuantizeLinear Concat");
}

TEST_F(Quantized, TablesStayInBytes) {
  Value* rows = input("rows", {varying, 3}, DataType::int64);
  const Settings second_axis{{"axis", int64_t{1}}};
  optimized({op("Gather", {op("DequantizeLinear", {bytes({20, 20}), number(0.3F)}), rows}),
             op("Gather", {by_axis({20, 20}, 0), rows}), op("Gather", {by_axis({20, 20}, 1), rows}),
             op("Gather", {by_axis({20, 20}, 0), rows}, second_axis),
             op("Gather", {by_axis({20, 20}, 1), rows}, second_axis)});
  EXPECT_EQ(count(graph, "DequantizeLinear"), 5);
  for (const Node& node : graph.nodes()) {
    for (const Value* value : node.inputs) EXPECT_LE(value->fact.constant.bytes(), 400);
  }
}

}  // namespace
}  // namespace plait::testing
