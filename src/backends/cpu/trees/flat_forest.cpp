#include "backends/cpu/trees/flat_forest.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

namespace plait::cpu {
namespace {

/// A branch's test on the line of keys: the outcome changes after each bound.
struct Cuts {
  std::vector<int32_t> bounds;
  bool lowest_passes = false, nan_is_highest = false;
};

Cuts cuts_of(const Trees& trees, const Trees::Branch& branch, const FeatureKeys& keys) {
  using enum Trees::Test;
  const Trees::Test test = branch.test;
  const int32_t feature = branch.feature;
  Cuts cuts{.lowest_passes = test == not_equal};
  if (test >= equal) {
    const auto listed = test == member ? trees.members_of(branch)
                                       : std::span(&branch.threshold, std::isnan(branch.threshold) ? 0 : 1);
    std::vector<double> values(listed.begin(), listed.end());
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    for (const double value : values)
      cuts.bounds.insert(cuts.bounds.end(), {keys.below(feature, value), keys.at_most(feature, value)});
  } else if (!std::isnan(branch.threshold)) {
    cuts.bounds = {test == at_most || test == greater ? keys.at_most(feature, branch.threshold)
                                                      : keys.below(feature, branch.threshold)};
    cuts.lowest_passes = test == at_most || test == less;
  }
  if (trees.passes(branch, NAN) == cuts.lowest_passes) return cuts;
  // NaN takes the other end if that has its outcome, and otherwise gets a cut of its own.
  cuts.nan_is_highest = cuts.bounds.size() % 2 == 1;
  if (!cuts.nan_is_highest) {
    cuts.bounds.insert(cuts.bounds.begin(), INT32_MIN);
    cuts.lowest_passes = !cuts.lowest_passes;
  }
  return cuts;
}

/// Lays a tree out breadth first. A branch that several share is laid out once, after all of them.
class Flattener {
 public:
  Flattener(const Trees& source, FlatForest& flat)
      : source_(source), flat_(flat), branches_(source.branches.size()) {}

  void add_tree(Trees::Child root) {
    tree_ = {.root = add_records(1), .tests = {static_cast<uint32_t>(flat_.tests.size())}};
    has_votes_ = false;
    count_parents(root);
    place(root, tree_.root, 0);
    for (; !ready_.empty(); ready_.pop_front()) {
      const Trees::Branch& branch = source_.branches[ready_.front()];
      const Cuts cuts = cuts_of(source_, branch, flat_.keys);
      const int32_t column = flat_.keys.column(branch.feature, cuts.nan_is_highest);
      const auto [parents, record, depth] = std::exchange(branches_[ready_.front()], {});
      add_search(branch, cuts, column, {0, static_cast<uint32_t>(cuts.bounds.size())}, record, depth);
      for (const Trees::Child child : {branch.yes, branch.no}) release(child);
    }
    tree_.tests.last = flat_.tests.size();
    flat_.trees.push_back(tree_);
  }

 private:
  struct Progress {
    int32_t parents = 0;  ///< that have yet to be laid out
    int32_t record = -1, depth = 0;
  };

  int32_t add_records(size_t count) {
    const auto first = static_cast<int32_t>(flat_.records.size());
    flat_.records.resize(first + count);
    flat_.leaves.resize(first + count);
    flat_.weights.resize(first + count);
    return first;
  }

  void count_parents(Trees::Child root) {
    if (root < 0) return;
    ready_.push_back(root);
    for (std::vector<Trees::Child> open{root}; !open.empty();) {
      const Trees::Branch& branch = source_.branches[open.back()];
      open.pop_back();
      for (const Trees::Child child : {branch.yes, branch.no}) {
        if (child >= 0 && branches_[child].parents++ == 0) open.push_back(child);
      }
    }
  }

  void release(Trees::Child child) {
    if (child < 0 || --branches_[child].parents > 0) return;
    // No row reaches the second child of a test that has only one outcome.
    if (branches_[child].record < 0) branches_[child].record = add_records(1);
    ready_.push_back(child);
  }

  void add_test(int32_t record, kernels::TreeRecord test) {
    flat_.records[record] = test;
    flat_.tests.push_back(record);
  }

  /// A binary search among some of the cuts.
  void add_search(const Trees::Branch& branch, const Cuts& cuts, int32_t column, Trees::Range range,
                  int32_t record, int32_t depth) {
    if (range.first == range.last)
      return place(cuts.lowest_passes == (range.first % 2 == 0) ? branch.yes : branch.no, record, depth);
    const uint32_t middle = (range.first + range.last) / 2;
    const int32_t next = add_records(2);
    add_test(record, {cuts.bounds[middle], column, next});
    add_search(branch, cuts, column, {range.first, middle}, next, depth + 1);
    add_search(branch, cuts, column, {middle + 1, range.last}, next + 1, depth + 1);
  }

  void place(Trees::Child child, int32_t record, int32_t depth) {
    if (child < 0) return place_leaf(child, record, depth);
    Progress& progress = branches_[child];
    if (progress.record < 0) {
      progress.record = record;
    } else {
      add_test(record, {.next = progress.record});
      ++depth;
    }
    progress.depth = std::max(progress.depth, depth);
  }

  void place_leaf(Trees::Child leaf, int32_t record, int32_t depth) {
    flat_.records[record].next = record;
    flat_.leaves[record] = leaf;
    tree_.depth = std::max(tree_.depth, depth);
    const auto votes = source_.votes_of(leaf);
    if (votes.empty()) return;
    flat_.weights[record] = votes[0].weight;
    if (!std::exchange(has_votes_, true)) tree_.only_target = votes[0].target;
    if (votes.size() > 1 || votes[0].target != tree_.only_target) tree_.only_target = -1;
  }

  const Trees& source_;
  FlatForest& flat_;
  std::vector<Progress> branches_;
  std::deque<Trees::Child> ready_;  // whose parents have all been laid out
  FlatForest::Tree tree_{};
  bool has_votes_ = false;
};

}  // namespace

std::unique_ptr<FlatForest> FlatForest::flatten(const Trees& source, DataType type) {
  std::unique_ptr<FlatForest> flat(new FlatForest{.keys = {source, type}});
  const size_t size = source.roots.size() + source.branches.size() + source.members.size();
  if (size > INT32_MAX / 32) return nullptr;
  Flattener flattener(source, *flat);
  for (const Trees::Child root : source.roots) {
    flattener.add_tree(root);
    if (flat->records.size() > 16 * size) return nullptr;
  }
  // With some 60 columns, the keys of 128 rows stay in L1 beside a tree. The gap spreads them over its sets.
  constexpr int64_t unit = kernels::TreeSweep::row_unit;
  flat->block_rows = flat->keys.columns() <= 256 ? 2 * unit : unit;
  flat->key_stride = flat->block_rows + 16;
  if (flat->keys.columns() > INT32_MAX / flat->key_stride) return nullptr;
  for (kernels::TreeRecord& record : flat->records) record.column *= static_cast<int32_t>(flat->key_stride);
  return flat;
}

}  // namespace plait::cpu
