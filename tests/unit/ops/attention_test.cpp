// DotProductAttention, which no file can name, against the operators that it stands for.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "graph/graph.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/attention.hpp"
#include "ops/nn/normalization.hpp"

namespace plait {
namespace {

Fact noise(const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  std::mt19937 generator(tensor.size());
  for (float& value : tensor.values<float>()) value = std::uniform_real_distribution<float>(-2, 2)(generator);
  return Fact::of(tensor);
}

Fact filled(const Shape& shape, float value) {
  Fact fact = noise(shape);
  std::fill_n(fact.constant.values<float>().begin(), fact.constant.size(), value);
  return fact;
}

template <class... Facts>
Fact run(const Op& op, const Facts&... facts) {
  const Fact* const inputs[] = {&facts...};
  Fact outputs[1];
  op.infer_types({inputs, outputs});
  op.infer_shapes({inputs, outputs});
  evaluate(op, inputs, outputs);
  return outputs[0];
}

void expect_like_its_parts(const Fact& q, const Fact& k, const Fact& v, const Fact& mask) {
  DotProductAttention attention;
  attention.scale = 0.3F;
  const Fact scores = run(Binary(Binary::Kind::mul), run(MatMul(), q, k), filled({}, attention.scale));
  const Fact expected = run(MatMul(), run(Softmax(), run(Binary(Binary::Kind::add), scores, mask)), v);
  const Fact actual = run(attention, q, k, v, mask);
  ASSERT_EQ(to_string(actual), to_string(expected));
  for (size_t i = 0; i < actual.constant.size(); ++i) {
    ASSERT_NEAR(actual.constant.values<float>()[i], expected.constant.values<float>()[i], 1e-5) << i;
  }
}

TEST(DotProductAttention, BroadcastsEveryInput) {
  expect_like_its_parts(noise({2, 3, 4, 5}), noise({2, 1, 5, 6}), noise({3, 6, 7}), noise({2, 1, 1, 6}));
  expect_like_its_parts(noise({1, 5}), noise({5, 1}), noise({6, 2}), noise({3, 4, 6}));
  expect_like_its_parts(noise({2, 1}), noise({1, 3}), noise({3, 1}), noise({}));
}

TEST(DotProductAttention, TakesLongAndEmptyAxes) {
  expect_like_its_parts(noise({2, 3}), noise({3, 300}), noise({300, 260}), noise({300}));
  expect_like_its_parts(noise({2, 3}), noise({3, 0}), noise({0, 4}), noise({1}));
  expect_like_its_parts(noise({2, 0}), noise({0, 3}), noise({3, 4}), noise({3}));
}

TEST(DotProductAttention, ALargeMaskSwallowsTheScoresAsInFloat32) {
  expect_like_its_parts(noise({2, 3}), noise({3, 4}), noise({4, 5}), filled({4}, -1e9F));
}

TEST(DotProductAttention, AFullyMaskedRowIsNanOrZero) {
  DotProductAttention attention;
  const auto result = [&] {
    return run(attention, noise({1, 2}), noise({2, 3}), noise({3, 1}), filled({3}, -INFINITY)).known_float();
  };
  EXPECT_TRUE(std::isnan(result().value()));
  attention.nan_to_zero = true;
  EXPECT_EQ(result(), 0.0F);
}

}  // namespace
}  // namespace plait
