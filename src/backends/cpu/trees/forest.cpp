// Runs a flat forest on blocks of rows. Each row sums its votes in the order of the trees, however it is
// walked.
#include <array>

#include "backends/cpu/context.hpp"
#include "backends/cpu/trees/flat_forest.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {
namespace {

/// So many independent walks hide the latency of a step's two loads.
constexpr int64_t walks = 8;
constexpr size_t trees_in_step = 256;
/// A lone row takes so many steps in every tree before it starts to drop those that have reached a leaf,
/// which makes a step half as slow again.
constexpr int32_t most_common_steps = 8;

/// Steps each record of `at` on until it is a leaf. The keys of walk i lie at `keys + i`.
void walk_to_leaves(const kernels::TreeRecord* records, const int32_t* keys, int32_t* at) {
  std::array<int32_t, walks> now{};
  std::copy_n(at, walks, now.begin());
  const auto step = [&](int64_t i) {
    const kernels::TreeRecord& record = records[now[i]];
    const int32_t before = std::exchange(now[i], record.after(keys[record.column + i]));
    return before ^ now[i];
  };
  for (int32_t moved = 1; moved != 0;) {
    moved = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < walks; ++i) step(i);
#pragma GCC unroll 8
    for (int64_t i = 0; i < walks; ++i) moved |= step(i);
  }
  std::ranges::copy(now, at);
}

template <class T>
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Trees& source, std::unique_ptr<FlatForest> flat, const kernels::SimdTarget& simd)
      : source_(source),
        flat_(std::move(flat)),
        simd_(simd),
        weights_(flat_->weights.begin(), flat_->weights.end()) {
    flat_->weights = {};
    for (const FlatForest::Tree& tree : flat_->trees) {
      common_steps_ = std::max(common_steps_, std::min(tree.depth, most_common_steps));
      has_one_sum_ = has_one_sum_ && tree.only_target == 0;
    }
  }

  bool lower(Lowering& lowering) const override {
    const Place x = dense_input(lowering, 0), y = dense_output(lowering);
    lowering.reserve_scratch((key_count() + flat_->block_rows) * sizeof(int32_t));
    lowering.emit(
        "forest", 0,
        [this, from = x.address, to = y.address, rows = x.shape[0], width = x.shape[1]](const Frame& frame) {
          frame.parallel.for_each(ceil_div(rows, flat_->block_rows), [&](int64_t block, std::byte* scratch) {
            const int64_t first = block * flat_->block_rows,
                          count = std::min(flat_->block_rows, rows - first);
            auto* const keys = reinterpret_cast<int32_t*>(scratch);
            flat_->keys.write(frame.at<T>(from) + first * width, count, width, keys, flat_->key_stride);
            T* const scores = frame.at<T>(to) + first * source_.targets;
            std::fill_n(scores, count * source_.targets, 0);
            if (count >= walks) return score_block(keys, count, scores);
            for (int64_t row = 0; row < count; ++row) score_row(keys + row, scores + row * source_.targets);
          });
        });
    return true;
  }

 private:
  /// A leaf reads the first column, even if no test does.
  int64_t key_count() const { return std::max<int64_t>(flat_->keys.columns(), 1) * flat_->key_stride; }

  void add_votes(const FlatForest::Tree& tree, const int32_t* leaves, int64_t rows, T* scores) const {
    const int64_t targets = source_.targets;
    if (tree.only_target >= 0) {
      scores += tree.only_target;
      for (int64_t row = 0; row < rows; ++row) scores[row * targets] += weights_[leaves[row]];
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (const Trees::Vote& vote : source_.votes_of(flat_->leaves[leaves[row]]))
        scores[row * targets + vote.target] += static_cast<T>(vote.weight);
    }
  }

  /// One row takes a step in each of many trees, whose loads then overlap.
  void find_leaves(std::span<const FlatForest::Tree> trees, const int32_t* keys, int32_t* at) const {
    const kernels::TreeRecord* const records = flat_->records.data();
    const auto step = [&](uint32_t from) { return records[from].after(keys[records[from].column]); };
    int32_t walking[trees_in_step];
    size_t count = 0;
    for (int32_t tree = 0; tree < std::ssize(trees); ++tree) {
      at[tree] = step(trees[tree].root);
      walking[count] = tree;
      count += trees[tree].depth > common_steps_ ? 1 : 0;
    }
    for (int32_t level = 1; level < common_steps_; ++level) {
#pragma GCC unroll 4
      for (int32_t& record : std::span(at, trees.size())) record = step(record);
    }
    while (count > 0) {
      checkpoint(static_cast<int64_t>(count));
      for (const int32_t tree : std::span(walking, std::exchange(count, 0))) {
        const int32_t before = std::exchange(at[tree], step(at[tree]));
        walking[count] = tree;
        count += at[tree] != before ? 1 : 0;
      }
    }
  }

  void score_row(const int32_t* keys, T* scores) const {
    for (std::span<const FlatForest::Tree> left = flat_->trees; !left.empty();) {
      const auto trees = left.first(std::min(trees_in_step, left.size()));
      left = left.subspan(trees.size());
      checkpoint(std::ssize(trees) * common_steps_);
      int32_t at[trees_in_step];
      find_leaves(trees, keys, at);
      if (has_one_sum_) {
        T sum = *scores;  // in a register
        for (const int32_t leaf : std::span(at, trees.size())) sum += weights_[leaf];
        *scores = sum;
      } else {
        for (size_t tree = 0; tree < trees.size(); ++tree) add_votes(trees[tree], at + tree, 1, scores);
      }
    }
  }

  /// Rows past the last have whatever keys the scratch memory holds, and any key leads to some leaf.
  void score_block(int32_t* keys, int64_t rows, T* scores) const {
    int32_t* const leaves = keys + key_count();
    const int64_t swept_rows = round_up(rows, kernels::TreeSweep::row_unit);
    for (const FlatForest::Tree& tree : flat_->trees) {
      const auto tests =
          std::span(flat_->tests).subspan(tree.tests.first, tree.tests.last - tree.tests.first);
      checkpoint(rows * (tree.depth + 1));
      // A step of a walk takes about as long as two tests take for a vector of 8 rows.
      if (std::ssize(tests) * swept_rows <=
          2 * std::min<int64_t>(simd_.lanes, 8) * std::min(tree.depth, 12) * rows) {
        simd_.sweep_tree({flat_->records.data(), tests, tree.root, keys, swept_rows, leaves});
      } else {
        std::fill_n(leaves, swept_rows, tree.root);
        for (int64_t row = 0; row < rows; row += walks)
          walk_to_leaves(flat_->records.data(), keys + row, leaves + row);
      }
      add_votes(tree, leaves, rows, scores);
    }
  }

  const Trees& source_;
  std::unique_ptr<FlatForest> flat_;
  const kernels::SimdTarget& simd_;
  std::vector<T> weights_;
  int32_t common_steps_ = 1;
  bool has_one_sum_ = true;
};

}  // namespace

KernelPtr compile_forest(const Node& node, const Context& context) {
  const auto* op = node.op->as<Forest>();
  if (op == nullptr || op->aggregate() != Forest::Aggregate::sum) return nullptr;
  const DataType type = node.output()->fact.type;
  auto flat = FlatForest::flatten(op->trees(), type);
  if (!flat) return nullptr;
  if (type == DataType::float64)
    return std::make_unique<ForestKernel<double>>(op->trees(), std::move(flat), *context.machine.simd);
  return std::make_unique<ForestKernel<float>>(op->trees(), std::move(flat), *context.machine.simd);
}

}  // namespace plait::cpu
