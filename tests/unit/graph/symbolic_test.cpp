// Symbolic sizes, and what the shape rules can tell from them before any input is known.
#include <gtest/gtest.h>

#include "graph/graph.hpp"
#include "ops/registry.hpp"

namespace plait {
namespace {

constexpr Dim batch = Dim::symbol(1), length = Dim::symbol(2), unknown = Dim::unknown();

TEST(Dim, ProductsCommuteAndDivide) {
  EXPECT_TRUE(batch * 12 * length == length * batch * 12);
  EXPECT_TRUE(exact_div(batch * length * 384, length * 64) == batch * 6);
  EXPECT_TRUE(exact_div(batch * 3, 2).is_unknown());
  EXPECT_TRUE(exact_div(batch, length).is_unknown());
  EXPECT_TRUE(exact_div(batch, 0).is_unknown());
}

TEST(Dim, OnlyLikeTermsAdd) {
  EXPECT_TRUE(batch + batch == batch * 2);
  EXPECT_TRUE((batch * 2 - batch * 2).is(0));
  EXPECT_TRUE((batch + 1).is_unknown());
  EXPECT_TRUE((batch + length).is_unknown());
}

TEST(Dim, UnknownEqualsNothingButMayEqualAnything) {
  EXPECT_FALSE(unknown == Dim::unknown());
  EXPECT_TRUE(may_equal(unknown, 3));
  EXPECT_FALSE(may_equal(2, 3));
  EXPECT_TRUE((unknown * 0).is(0));
}

TEST(Dim, OverflowIsALimit) { EXPECT_THROW(batch * INT64_MAX * 2, LimitError); }

class SymbolicRules : public testing::Test {
 protected:
  Value* list(std::initializer_list<int64_t> values) {
    Tensor tensor(DataType::int64, {std::ssize(values)});
    std::copy(values.begin(), values.end(), tensor.values<int64_t>().begin());
    return graph.add_constant(tensor);
  }

  Value* op(std::string_view name, std::vector<Value*> inputs,
            std::initializer_list<std::pair<const char*, Attribute>> items = {}) {
    Attributes attributes;
    for (const auto& [key, value] : items) attributes.set(key, value);
    return graph.add_node(find_op(onnx_domain, name)->parse(attributes), std::move(inputs))->output();
  }

  Value* size(int64_t axis) { return op("Gather", {op("Shape", {x}), list({axis})}); }
  Value* join(std::vector<Value*> parts) { return op("Concat", std::move(parts), {{"axis", int64_t{0}}}); }

  static std::string shape(const Value* value) { return to_string(value->fact.shape); }
  static std::string values(const Value* value) { return to_string(Dims(value->fact.tracked)); }

  Graph graph;
  /// Its sizes become s1 and s2, so a later size that a rule cannot tell is s3.
  Value* x =
      graph.add_input("x", {.type = DataType::float32, .ranked = true, .shape = {unknown, unknown, 384}});
};

TEST_F(SymbolicRules, SplittingHeadsResolvesTheFreeSize) {
  EXPECT_EQ(shape(op("Reshape", {x, join({size(0), size(1), list({-1, 64})})})), "[s1, s2, 6, 64]");
  EXPECT_EQ(shape(op("Reshape", {x, list({0, -1, 32})})), "[s1, 12*s2, 32]");
  EXPECT_EQ(shape(op("Reshape", {x, join({op("Mul", {size(0), size(1)}), list({384})})})), "[s2*s1, 384]");
}

TEST_F(SymbolicRules, ASymbolThatCouldBeACopyingZeroIsNotTrusted) {
  // With s2 = 0 this copies s1.
  EXPECT_EQ(shape(op("Reshape", {x, join({size(1), list({-1})})})), "[s3, s4]");
}

TEST_F(SymbolicRules, ArithmeticOnSizesIsExactOrUnknown) {
  Value* const sizes = op("Mul", {op("Shape", {x}), list({4, 1, 1})});
  EXPECT_EQ(values(op("Div", {sizes, list({2})})), "[2*s1, ?, 192]");
  EXPECT_EQ(values(op("Mod", {sizes, list({4, 4, -5})})), "[0, ?, -1]");
  EXPECT_EQ(values(op("Div", {sizes, list({0})})), "[?, ?, ?]");
  EXPECT_EQ(values(op("Max", {sizes, list({0, 1, 500})})), "[4*s1, ?, 500]");
  EXPECT_EQ(values(op("Add", {op("Neg", {sizes}), sizes})), "[0, 0, 0]");
  EXPECT_EQ(values(op("Mul", {sizes, list({INT64_MAX})})), "[?, 9223372036854775807*s2, -384]");
}

TEST_F(SymbolicRules, ACastToInt32WrapsConstants) {
  Value* const sizes = join({size(0), list({(int64_t{1} << 32) + 5})});
  EXPECT_EQ(values(op("Cast", {sizes}, {{"to", int64_t{6}}})), "[s1, 5]");
}

TEST_F(SymbolicRules, TrackedSizesShapeNewTensors) {
  Value* const reversed = op("Slice", {op("Shape", {x}), list({1}), list({INT64_MIN}), nullptr, list({-1})});
  EXPECT_EQ(shape(op("ConstantOfShape", {reversed})), "[s2, s1]");
  EXPECT_EQ(shape(op("Expand", {list({7}), reversed})), "[s2, s1]");
  EXPECT_EQ(shape(op("Range", {list({0}), op("Squeeze", {size(1)}), list({1})})), "[s2]");
  EXPECT_EQ(values(op("Size", {x})), "[384*s2*s1]");
}

TEST_F(SymbolicRules, OnlyASliceOfEverythingKeepsASymbol) {
  EXPECT_EQ(shape(op("Slice", {x, list({0, 0}), list({INT64_MAX, 512})})), "[s1, s3, 384]");
}

TEST_F(SymbolicRules, OnlyASameWindowOfStrideOneKeepsASymbol) {
  using List = std::vector<int64_t>;
  Value* const image = op("Transpose", {x});
  const auto pooled = [&](const List& pads, int64_t stride) {
    return shape(
        op("MaxPool", {image}, {{"kernel_shape", List{3}}, {"pads", pads}, {"strides", List{stride}}}));
  };
  EXPECT_EQ(pooled({1, 1}, 1), "[384, s2, s1]");
  EXPECT_EQ(pooled({1, 0}, 1), "[384, s2, s3]");
  EXPECT_EQ(pooled({1, 1}, 2), "[384, s2, s4]");
}

}  // namespace
}  // namespace plait
