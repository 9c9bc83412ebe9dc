// A forest flattened at load, so that tests of every mode are one comparison of keys with a bound.
#pragma once

#include "backends/cpu/trees/feature_keys.hpp"
#include "kernels/tree_arguments.hpp"

namespace plait::cpu {

struct FlatForest {
  struct Tree {
    int32_t root;
    int32_t depth;        ///< the most steps to a leaf
    Trees::Range tests;   ///< in `tests`
    int32_t only_target;  ///< if no leaf has another vote than one for this target; and else -1
  };

  /// None if the trees share so many nodes, or test so many features, that their flat form would be too
  /// large.
  static std::unique_ptr<FlatForest> flatten(const Trees& source, DataType type);

  FeatureKeys keys;
  /// The rows of a block, and the distance between two columns of its keys.
  int64_t block_rows = 0, key_stride = 0;
  std::vector<Tree> trees;
  std::vector<kernels::TreeRecord> records;
  std::vector<int32_t> tests;  ///< as TreeSweep reads them
  /// By record: the leaf that it is, and the weight of that leaf's first vote.
  std::vector<Trees::Child> leaves;
  std::vector<double> weights;
};

}  // namespace plait::cpu
