// What a decoder does for each token: products with a row or two, attention over a cache, and tied weights.
#include <cstring>

#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

TEST(Decoder, ARowOrTwoTakeAnyWidthAndEpilogue) {
  for_seeds(60, [](Network& net) {
    Value* x = operand(net, {net.between(1, 2), some_size(net, 70)});
    expect_kernel(net, with_epilogue(net, net.dense(x, net.between(30, 600))), "dense");
  });
}

TEST(Decoder, ARowHasTheSameBitsAloneAsAmongOthers) {
  Network net;
  const Tensor all = net.tensor({9, 900});
  net.output(net.dense(net.input(all, Dims{Dim::unknown(), 900}), 333));
  const auto program = tuned_program(net.graph);
  const Tensor together = run(*program, {all})[0];
  for (const int64_t rows : {1, 2}) {
    const Tensor alone = run(*program, {Tensor::borrow(DataType::float32, Shape{rows, 900}, all.data())})[0];
    EXPECT_EQ(std::memcmp(alone.data(), together.data(), alone.bytes()), 0);
  }
}

TEST(Decoder, AQueryOrTwoAttendToACacheOfAnyLength) {
  for_seeds(80, [](Network& net) {
    const int64_t heads = net.between(1, 4), queries = net.between(1, 2), depth = some_size(net, 80);
    const int64_t past = net.one_in(4) ? 0 : some_size(net, 150);
    const auto cache = [&] {
      Value* joined =
          net.concat({net.input({2, heads, past, depth}), operand(net, {2, heads, queries, depth})}, 2);
      net.output(joined);
      return joined;
    };
    Value* keys =
        net.one_in(3) ? net.input({2, heads, depth, past + queries}) : net.transpose(cache(), {0, 1, 3, 2});
    Value* scores = net.op("MatMul", {operand(net, {2, heads, queries, depth}), keys});
    scores = net.op("Mul", {scores, net.number(0.125F)});
    if (net.one_in(2)) scores = net.op("Add", {scores, net.input({2, 1, queries, past + queries})});
    expect_kernel(net, net.op("MatMul", {net.op("Softmax", {scores}), cache()}), "attention");
  });
}

Tensor transpose_of(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  const Tensor result(DataType::float32, {columns, rows});
  for (int64_t i = 0; i < rows * columns; ++i)
    result.values<float>()[i % columns * rows + i / columns] = matrix.values<float>()[i];
  return result;
}

enum class Spelling { transpose_node, gemm, second_copy, other_matrix };

/// Embeds some tokens, and multiplies the result by the table as the exporter spelled that.
void embed_and_score(Network& net, Spelling spelling) {
  const int64_t words = net.between(2, 150), depth = net.between(2, 40);
  const Tensor table = net.tensor({words, depth}, -0.5F, 0.5F);
  const Tensor tokens(DataType::int64, {net.between(1, 9)});
  for (int64_t& token : tokens.values<int64_t>()) token = net.one_in(4) ? -1 : net.between(-words, words - 1);
  Value* weights = net.constant(table);
  Value* indices = net.input(tokens);
  if (net.one_in(2)) indices = net.op("Cast", {indices}, {{"to", static_cast<int64_t>(DataType::int32)}});
  Value* embedded = net.op("Gather", {weights, indices});
  net.output(embedded);
  if (spelling == Spelling::gemm)
    return net.output(net.op("Gemm", {embedded, weights}, {{"transB", int64_t{1}}}));
  const Tensor copy = transpose_of(table);
  if (spelling == Spelling::other_matrix) copy.values<float>().back() += 1;
  net.output(net.op("MatMul", {embedded, spelling == Spelling::transpose_node ? net.transpose(weights, {1, 0})
                                                                              : net.constant(copy)}));
}

TEST(Decoder, TiedWeightsAreHeldOnlyInTheirPackedForm) {
  for_seeds(45, [](Network& net) {
    embed_and_score(net, net.pick({Spelling::transpose_node, Spelling::gemm, Spelling::second_copy}));
    EXPECT_EQ(expect_as_reference(net)["lookup"], 1);
    const auto program = tuned_program(net.graph);
    for (const Node& node : program->graph().nodes()) {
      for (const Value* input : node.inputs) EXPECT_TRUE(input == nullptr || !input->is_constant());
    }
  });
}

TEST(Decoder, AMatrixThatDiffersInOneElementIsNotTied) {
  for_seeds(10, [](Network& net) {
    embed_and_score(net, Spelling::other_matrix);
    EXPECT_EQ(expect_as_reference(net)["lookup"], 0);
  });
}

}  // namespace
}  // namespace plait::testing
