// The blocking driver by itself, for micro-kernels of any description, and the choice of one by features.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "kernels/product/blocked_product.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {
namespace {

bool is_set_up = false;
constexpr ThreadSetUp noting{
    [](ThreadSetUp::Saved& saved) { saved.float_mode = std::exchange(is_set_up, true); },
    [](const ThreadSetUp::Saved& saved) { is_set_up = saved.float_mode != 0; }};

/// Counts the terms that each sum of a group has had, and marks it with -1 once it is finished.
class CountingJob final : public PanelJob {
 public:
  CountingJob(const MicroKernel& kernel, const ProductSize& size, const ProductBlock& block, int64_t* terms)
      : kernel_(kernel), size_(size), block_(block), terms_(terms) {}

  void multiply(const PanelCall& call) override {
    EXPECT_TRUE(is_set_up);
    EXPECT_EQ(call.column % kernel_.tile.columns, 0);
    EXPECT_TRUE(call.is_thin || call.columns <= kernel_.tile.columns);
    EXPECT_TRUE(!kernel_.is_exact || call.taps * call.depth <= kernel_.deepest_call);
    EXPECT_LE(call.tap + call.taps, size_.taps);
    EXPECT_LE(call.offset + call.depth, size_.depth);
    advance(call.column, call.columns, call.done, call.done + call.taps * call.depth);
  }

  int64_t thin_panels(int64_t rows) const override { return kernel_.is_exact || rows > thin_rows ? 0 : 1; }

  void finish(int64_t column, int64_t columns) override {
    EXPECT_EQ(is_set_up, kernel_.is_exact);
    EXPECT_TRUE(!kernel_.is_exact || (block_.rows <= SumBlock::rows && columns <= SumBlock::columns));
    advance(column, columns, size_.taps * size_.depth, -1);
  }

 private:
  void advance(int64_t column, int64_t columns, int64_t from, int64_t to) const {
    for (int64_t row = block_.row; row < block_.row + block_.rows; ++row) {
      int64_t* const first = terms_ + row * size_.columns + column;
      EXPECT_EQ(std::count(first, first + columns, from), columns);
      std::fill_n(first, columns, to);
    }
  }

  const MicroKernel& kernel_;
  const ProductSize& size_;
  const ProductBlock& block_;
  int64_t* terms_;
};

void expect_each_term_once(const BlockedProduct& product, const MicroKernel& kernel, int64_t most_rows) {
  const ProductSize& size = product.size();
  std::vector<int64_t> terms(size.groups * size.rows * size.columns);
  product.for_blocks(Parallel::alone(nullptr), [&](const ProductBlock& block, std::byte*) {
    EXPECT_LE(block.rows, most_rows);
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      CountingJob job(kernel, size, block, &terms[group * size.rows * size.columns]);
      product.multiply(job, block.rows, block.first_column, block.last_column);
    }
  });
  EXPECT_EQ(std::ranges::count(terms, -1), std::ssize(terms));
}

TEST(BlockedProduct, AddsEachTermOnceAndKeepsToTheMicroKernelsLimits) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random); };
  for (int problem = 0; problem < 150; ++problem) {
    const bool is_exact = problem % 2 == 0;
    const MicroKernel kernel{.tile = {up_to(32), int64_t{1} << up_to(6)},
                             .left = is_exact ? LeftFormat::copied_bytes : LeftFormat::floats_in_place,
                             .right = is_exact ? PanelFormat::signed_bytes : PanelFormat::floats,
                             .is_exact = is_exact,
                             .deepest_call = 64 * up_to(12),
                             .set_up = noting};
    const ProductSize size{up_to(3), up_to(up_to(150)), up_to(300), is_exact ? 1 : up_to(9), up_to(900), 128};
    const Machine machine = Machine(*runnable_targets().front(), 1024 << up_to(10)).with_threads(up_to(9));
    const BlockedProduct product(machine, kernel, size);
    expect_each_term_once(product, kernel, product.most_rows());
    expect_each_term_once(product.with_rows(up_to(size.rows)), kernel, product.most_rows());
  }
}

TEST(Features, DecideWhichTargetsRun) {
  const auto bare = runnable_targets({});
  ASSERT_EQ(bare.size(), 1);
  EXPECT_EQ(bare.front()->name, "portable");
  for (const SimdTarget* target : runnable_targets({~0U}))
    EXPECT_EQ(runnable_targets(target->needs).front(), target);
}

TEST(Features, DecideWhichMicroKernelMultipliesBytes) {
  const std::vector<uint8_t> weights(size_t{64} * 64);
  const ByteMatrices matrices{weights.data(), {.is_signed = true}, 1, 1, 64, 64, 64, 1};
  for (const SimdTarget* target : runnable_targets()) {
    for (const ByteMicroKernel& kernel : target->byte_products) {
      if (!kernel.is_permitted()) continue;
      Machine machine(*target, 0, kernel.needs);
      EXPECT_EQ(choose_byte_kernel(machine, matrices).name, kernel.is_model ? "plain" : kernel.name);
      machine.forced = kernel.name;
      EXPECT_EQ(choose_byte_kernel(machine, matrices).name, kernel.name);
    }
  }
}

}  // namespace
}  // namespace plait::kernels
