// Matrix products with packed right-hand factors, cut into blocks for the caches and the threads.
#pragma once

#include <span>

#include "base/function_ref.hpp"
#include "engine/pool/workforce.hpp"
#include "kernels/machine.hpp"

namespace plait::kernels {

/// What is done to each sum before it is stored, in this order.
struct Epilogue {
  const float* bias = nullptr;  ///< one per column, padded to whole vectors; or null
  ConstRows residual;
  Activation activation;
};

/// `groups` independent products of [rows, taps * depth] by [taps * depth, columns].
struct ProductSize {
  int64_t groups = 1;
  int64_t rows = 0, columns = 0;
  int64_t taps = 1, depth = 0;
  /// With several taps, the sum goes through all of them for this much of the depth, then for the next run.
  int64_t run = 0;

  double flops() const {
    return 2.0 * static_cast<double>(groups * rows * columns) * static_cast<double>(taps * depth);
  }
};

/// Some rows of one group's product, from its column 0.
struct Operands {
  Left left;
  const float* panels = nullptr;
  Rows out;
  Epilogue epilogue;
  bool is_bottom = false;  ///< they are the last rows, after which the panels are not read again
  /// What the next rows will read. Where the panels stay in the cache, this is prefetched in their place.
  std::span<const float> ahead;
};

/// Inner::multiply_thin for a plain product of any depth, with neither bias nor residual.
void multiply_unpacked(const Inner& inner, PanelProduct product, RightSteps steps);

class Gemm {
 public:
  /// The same block of several groups' outputs.
  struct Task {
    int64_t first_group, last_group;
    int64_t row, rows;
    int64_t first_column, last_column;
  };

  Gemm(const Machine& machine, const ProductSize& size);

  const ProductSize& size() const { return size_; }
  /// The most rows that a task has, in this product or in one with fewer rows.
  int64_t most_rows() const { return most_rows_; }

  /// Shares the blocks among the threads; `body` is to call `multiply`.
  void for_tasks(const Workforce& workforce, FunctionRef<void(const Task&, std::byte* scratch)> body) const;
  /// The same, where `source(group, row)` gives the operands from that row on.
  void run(const Workforce& workforce, FunctionRef<Operands(int64_t group, int64_t row)> source) const;

  /// On this thread alone: the first `rows` rows, and the columns from `first` to `last`.
  void multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last) const;

 private:
  void sum_products(const Operands& operands, int64_t rows, int64_t first, int64_t last) const;

  const Inner* inner_;
  ProductSize size_;
  int64_t block_groups_, block_rows_, block_columns_, most_rows_;
  bool weights_fit_;
  bool sums_apart_;  // each chunk of the depth starts from zero, and is then added to the output
  int64_t chunk_taps_, chunk_depth_;
};

}  // namespace plait::kernels
