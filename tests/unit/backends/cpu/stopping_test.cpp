// A step that is one huge task still reaches a checkpoint every so many elements.
#include <gtest/gtest.h>

#include <vector>

#include "base/checkpoint.hpp"
#include "kernels/product/float_product.hpp"

namespace plait::kernels {
namespace {

constexpr int64_t length = 1 << 21;

class HugeTask : public ::testing::Test {
 protected:
  /// For every target, `work` must check at least once for each 2^17 elements of each pass.
  void expect_checks(int passes, FunctionRef<void(const SimdTarget&)> work) {
    for (const SimdTarget* simd : runnable_targets()) {
      int64_t checks = 0;
      const auto count = [&] { ++checks; };
      const FunctionRef<void()> check(count);
      const ScopedCheck counting(&check);
      work(*simd);
      EXPECT_GE(checks, passes * (length >> 17)) << simd->name;
    }
  }

  std::vector<float> in = std::vector<float>(length, 1), out = in;
};

TEST_F(HugeTask, SoftmaxOfOneRow) {
  expect_checks(3, [&](const SimdTarget& simd) { simd.softmax({{1, length}, {in.data()}, {out.data()}}); });
}

TEST_F(HugeTask, LayerNormOfOneRow) {
  expect_checks(3, [&](const SimdTarget& simd) {
    simd.layer_norm({{1, length}, {in.data()}, {out.data()}, in.data()});
  });
}

TEST_F(HugeTask, SumOfOneRowOrColumn) {
  expect_checks(2, [&](const SimdTarget& simd) {
    simd.sum_rows({1, length}, {in.data()}, 1, out.data());
    simd.sum_columns({length, 1}, {in.data(), 1}, 1, out.data());
  });
}

TEST_F(HugeTask, VeryDeepProduct) {
  constexpr int64_t rows = 16, depth = length / rows;
  expect_checks(1, [&](const SimdTarget& simd) {
    const FloatProduct product(Machine(simd, 0), {.rows = rows, .columns = 1, .depth = depth});
    product.multiply({{{in.data(), depth}}, in.data(), {out.data(), 1}}, rows, 0, 1);
    EXPECT_EQ(out[0], depth);
  });
}

}  // namespace
}  // namespace plait::kernels
