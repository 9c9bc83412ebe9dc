// Large batches run a few samples at a time, but only where no sample affects another.
#include "support/running.hpp"

namespace plait::testing {
namespace {

/// Five samples whose inner tensors take 4 MB each.
class LargeBatch : public ::testing::Test {
 protected:
  /// How many times the first layer runs, with `result` as the output and equal to the reference's.
  int passes(Value* result) {
    net.output(result);
    return expect_as_reference(net)["conv.direct"];
  }

  Network net;
  Value* x = net.input(net.tensor({5, 1, 128, 128}), Dims{Dim::unknown(), 1, 128, 128});
  Value* features = net.op("Flatten", {net.op("GlobalMaxPool", {net.conv(x, 64)})});
};

TEST_F(LargeBatch, RunsInUnevenSlices) {
  net.output(x);
  EXPECT_EQ(passes(net.op("Softmax", {net.dense(features, 7)})), 3);
}

TEST(EvenBatch, GivesEachThreadWholeSlicesWithTheSameBits) {
  if (pool_size() < 3) set_pool_size(3, 3);
  Network net;
  Value* x = net.input(net.tensor({6, 1, 128, 128}), Dims{Dim::unknown(), 1, 128, 128});
  net.output(net.dense(net.op("Flatten", {net.op("GlobalMaxPool", {net.conv(x, 64)})}), 7));
  const auto program = tuned_program(net.graph);
  const Tensor alone = run(*program, net.inputs, {.threads = 1})[0];
  for (const unsigned threads : {2, 3})
    EXPECT_EQ(difference(run(*program, net.inputs, {.threads = threads})[0], alone, 0), "");
  // Under a limit that has no room for three arenas, the slices take turns.
  EXPECT_EQ(difference(run(*program, net.inputs, {.threads = 3, .memory_limit = 11 << 20})[0], alone, 0), "");
}

TEST_F(LargeBatch, StaysWholeUnderASoftmaxAcrossSamples) {
  EXPECT_EQ(passes(net.op("Softmax", {features}, {{"axis", int64_t{0}}})), 1);
}

TEST_F(LargeBatch, StaysWholeWhereTheMeanOfTheSamplesIsSubtracted) {
  EXPECT_EQ(passes(net.op("Sub", {features, net.op("ReduceMean", {features, net.list({0})})})), 1);
}

TEST_F(LargeBatch, StaysWholeWhereSamplesBroadcastAgainstEachOther) {
  Value* column = net.op("ReduceSum", {features, net.list({1})});
  Value* row = net.op("ReduceSum", {features, net.list({1})}, {{"keepdims", int64_t{0}}});
  EXPECT_EQ(passes(net.op("Add", {column, row})), 1);
}

TEST_F(LargeBatch, StaysWholeWhereTheSamplesAreReversed) {
  EXPECT_EQ(passes(net.slice(features, 0, -1, INT64_MIN, -1)), 1);
}

TEST_F(LargeBatch, StaysWholeWhereEachSampleHasAConstantOfItsOwn) {
  EXPECT_EQ(passes(net.op("Add", {features, net.constant({5, 1}, -1, 1)})), 1);
}

TEST_F(LargeBatch, StaysWholeWhereANormHasAScaleForEachSample) {
  EXPECT_EQ(passes(net.op("LayerNormalization", {features, net.constant({5, 64}, -1, 1)})), 1);
}

TEST_F(LargeBatch, StaysWholeWhereTheSamplesChangePlacesWithAnEqualSize) {
  Value* column = net.op("ReduceSum", {features, net.list({1})});
  Value* square = net.op("Expand", {column, net.op("Shape", {x}, {{"end", int64_t{1}}})});
  EXPECT_EQ(passes(net.op("Transpose", {square})), 1);
}

}  // namespace
}  // namespace plait::testing
