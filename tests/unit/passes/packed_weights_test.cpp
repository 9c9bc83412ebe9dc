// Which readers of dequantised weights keep them packed. tests/unit/ops/test_packed_integers.py has the
// values.
#include "ops/quantized/blocks.hpp"
#include "ops/quantized/unpack.hpp"
#include "passes/optimize.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

class PackedWeights : public Pass {
 protected:
  Value* random_bytes(const Shape& shape) {
    const Tensor tensor(DataType::uint8, shape);
    for (uint8_t& value : tensor.values<uint8_t>()) value = static_cast<uint8_t>(random());
    return graph.add_constant(tensor);
  }
  Value* nibbles(const Shape& shape) {
    const auto unpack = std::make_shared<UnpackIntegers>();
    unpack->is_signed = true;
    unpack->shape = shape;
    return graph.add_node(unpack, {random_bytes({element_count(shape) / 2})})->output();
  }
  Value* dequantize(Value* integers, Value* scales, int64_t axis, int64_t block) {
    return op("DequantizeLinear", {integers, scales}, {{"axis", axis}, {"block_size", block}});
  }
  const Node& last_node() const { return graph.nodes().back(); }
};

TEST_F(PackedWeights, KeepTheirWidthAndNeedNoZeroPointsIfSymmetric) {
  optimized({op("MatMul", {input("x", {varying, 64}), dequantize(nibbles({64, 6}), weights({6}), 1, 0)})});
  ASSERT_EQ(graph.nodes().size(), 1);
  ASSERT_EQ(last_node().op->name(), "MatMulNBits");
  EXPECT_EQ(last_node().input(MatMulBlocks::weights)->fact.constant.bytes(), 64 * 6 / 2);
  EXPECT_EQ(last_node().input(MatMulBlocks::zeros), nullptr);
}

TEST_F(PackedWeights, OfBytesStaySoIfTheyHaveBlocks) {
  optimized(
      {op("MatMul", {input("x", {varying, 32}), dequantize(random_bytes({32, 6}), weights({2, 6}), 0, 16)})});
  EXPECT_EQ(count(graph, "MatMulNBits"), 1);
}

TEST_F(PackedWeights, InBlocksOfEightBecomeFloats) {
  optimized({op("MatMul", {input("x", {varying, 16}), dequantize(nibbles({16, 6}), weights({2, 6}), 0, 8)})});
  EXPECT_EQ(graph.nodes().size(), 1);
  EXPECT_EQ(count(graph, "MatMul"), 1);
}

TEST_F(PackedWeights, OfATiedTableAreRepackedOnce) {
  Value *const table = nibbles({6, 32}), *const scales = weights({6, 2});
  Value* rows = op("Gather", {dequantize(table, scales, 1, 16), input("ids", {varying}, DataType::int64)});
  graph.add_output(op("MatMul", {rows, op("Transpose", {dequantize(table, scales, -1, 16)})}));
  optimize(graph);
  ASSERT_EQ(graph.nodes().size(), 2);
  const Node& gather = graph.nodes().front();
  EXPECT_EQ(gather.op->name(), "GatherBlockQuantized");
  EXPECT_EQ(gather.input(GatherBlocks::table), last_node().input(MatMulBlocks::weights));
  EXPECT_EQ(gather.input(GatherBlocks::scales), last_node().input(MatMulBlocks::scales));
}

}  // namespace
}  // namespace plait::testing
