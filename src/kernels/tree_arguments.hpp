// Decision trees as the kernels read them. Every test is `key > bound` on 32-bit integers, and a test's two
// children lie side by side, so a step is one comparison and one addition.
#pragma once

#include <cstdint>
#include <span>

namespace plait::kernels {

/// With the highest bound, it always leads to `next`: a leaf to itself, or a second parent to a shared child.
struct TreeRecord {
  int32_t after(int32_t key) const { return next + (key > bound ? 1 : 0); }

  int32_t bound = INT32_MAX;
  int32_t column = 0;  ///< where the keys of a block's rows start
  int32_t next = 0;
};

/// Takes rows through one tree by visiting each of its tests once, for all the rows of a vector.
struct TreeSweep {
  /// A sweep takes a multiple of this many rows.
  static constexpr int64_t row_unit = 64;

  const TreeRecord* records;
  std::span<const int32_t> tests;  ///< all the records but the leaves, each after those that lead to it
  int32_t root;
  const int32_t* keys;
  int64_t rows;
  int32_t* leaves;  ///< the record that each row reaches
};

}  // namespace plait::kernels
