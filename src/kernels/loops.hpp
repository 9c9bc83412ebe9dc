// Cutting strided, many-dimensional work into tasks.
#pragma once

#include <array>

#include "base/per_axis.hpp"
#include "base/rounding.hpp"
#include "engine/pool/parallel.hpp"
#include "kernels/float_arguments.hpp"

namespace plait::kernels {

/// Nested loops over several operands, from the outermost in.
template <size_t operands>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, operands>;
  struct Loop {
    int64_t count = 1;
    Offsets strides{};
  };

  /// Adds an innermost loop, merged with the one around it where the strides allow.
  void add(int64_t count, const Offsets& strides) {
    if (count == 1) return;
    bool merges = !loops_.empty();
    for (size_t i = 0; merges && i < operands; ++i) merges = loops_.back().strides[i] == strides[i] * count;
    if (merges) count *= take_innermost().count;
    loops_.push_back({count, strides});
  }

  /// A loop of one step, if none is left.
  Loop take_innermost() { return loops_.empty() ? Loop() : take(loops_.size() - 1); }
  Loop take(size_t index) {
    const Loop loop = loops_[index];
    loops_.erase(index);
    return loop;
  }
  const PerAxis<Loop>& loops() const { return loops_; }

  int64_t count() const {
    int64_t steps = 1;
    for (const Loop& loop : loops_) steps *= loop.count;
    return steps;
  }

  Offsets offsets(int64_t step) const {
    Offsets result{};
    for (size_t level = loops_.size(); level-- > 0; step /= loops_[level].count) {
      for (size_t i = 0; i < operands; ++i)
        result[i] += step % loops_[level].count * loops_[level].strides[i];
    }
    return result;
  }

 private:
  PerAxis<Loop> loops_;
};

/// The size, at most `limit` rounded up to `unit`, that cuts `count` into the fewest and most even multiples
/// of it.
inline int64_t even_share(int64_t count, int64_t limit, int64_t unit = 1) {
  const int64_t units = std::max<int64_t>(ceil_div(count, unit), 1);
  return ceil_div(units, ceil_div(units, std::max<int64_t>(ceil_div(limit, unit), 1))) * unit;
}

/// In floats.
inline constexpr int64_t cache_line = 16;

/// A stride for rows of this many floats: an odd number of cache lines, so that they fall into different
/// sets.
inline int64_t staggered(int64_t floats) { return (ceil_div(floats, cache_line) | 1) * cache_line; }

/// Elements in a task of a memory-bound kernel: some microseconds of work, and within L1 for a second pass.
inline constexpr int64_t task_elements = 8192;

/// Calls `body(first, count, scratch)` for runs of items that cost `item_elements` each.
template <class Body>
void for_runs(const Parallel& parallel, int64_t items, int64_t item_elements, const Body& body) {
  const int64_t run = even_share(items, task_elements / std::max<int64_t>(item_elements, 1));
  parallel.for_each(ceil_div(items, run), [&](int64_t task, std::byte* scratch) {
    body(task * run, std::min(run, items - task * run), scratch);
  });
}

struct Block {
  int64_t plane, row, column;
  Extent extent;
};

/// Calls `body(block)` for blocks that cover `planes` planes of `extent`, with at least `min_rows` rows if it
/// can.
template <class Body>
void for_blocks(const Parallel& parallel, int64_t planes, Extent extent, int64_t min_rows, const Body& body) {
  const int64_t columns =
      even_share(extent.columns, task_elements / std::min(min_rows, extent.rows), cache_line);
  const int64_t rows = even_share(extent.rows, task_elements / std::min(columns, extent.columns), min_rows);
  const int64_t across = ceil_div(extent.columns, columns);
  const int64_t down = ceil_div(extent.rows, rows);
  const int64_t elements = std::min(rows, extent.rows) * std::min(columns, extent.columns);
  for_runs(parallel, planes * down * across, elements, [&](int64_t first, int64_t count, std::byte*) {
    for (int64_t index = first; index < first + count; ++index) {
      const int64_t row = index / across % down * rows;
      const int64_t column = index % across * columns;
      body(Block{index / across / down,
                 row,
                 column,
                 {std::min(rows, extent.rows - row), std::min(columns, extent.columns - column)}});
    }
  });
}

}  // namespace plait::kernels
