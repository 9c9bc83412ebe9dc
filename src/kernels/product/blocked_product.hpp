// The one driver of every matrix product. It cuts a product into blocks for the caches and the threads when a
// plan is made, and at run time turns a block into calls of a micro-kernel. It knows no element type.
#pragma once

#include "base/function_ref.hpp"
#include "engine/pool/parallel.hpp"
#include "kernels/machine.hpp"

namespace plait::kernels {

/// `groups` independent products of [rows, taps * depth] by [taps * depth, columns].
struct ProductSize {
  int64_t groups = 1;
  int64_t rows = 0, columns = 0;
  int64_t taps = 1, depth = 0;
  /// With several taps, the sum goes through all of them for this much of the depth, then for the next run.
  int64_t run = 0;
  int pieces = 1;              ///< of each element of the left factor, if the micro-kernel takes pieces
  bool splits_panels = false;  ///< into pieces, anew for each block

  double flops() const {
    return 2.0 * static_cast<double>(groups * rows * columns) * static_cast<double>(taps * depth);
  }
};

/// The work of one task: the same rows and columns of several groups' outputs.
struct ProductBlock {
  int64_t first_group, last_group;
  int64_t row, rows;
  int64_t first_column, last_column;
};

/// One call of the micro-kernel: a chunk of the depth, for one panel. A thin product takes several panels.
struct PanelCall {
  int64_t column = 0, columns = 0;
  int64_t tap = 0, taps = 0;      ///< the chunk's taps
  int64_t offset = 0, depth = 0;  ///< its range of the depth within each of them
  int64_t done = 0;               ///< the terms of each sum that earlier chunks have added
  bool is_last = false;           ///< no chunk follows
  bool is_thin = false;
};

/// The part of a product that depends on its element types: it finds the operands, and finishes the sums.
class PanelJob {
 public:
  virtual void multiply(const PanelCall& call) = 0;
  /// Called once these columns' sums are whole. Unless they are exact, that is outside the micro-kernel's
  /// thread set-up.
  virtual void finish(int64_t column, int64_t columns) = 0;
  /// If not 0, so many rows take thin calls, each of a multiple of this many panels.
  virtual int64_t thin_panels(int64_t /*rows*/) const { return 0; }

 protected:
  ~PanelJob() = default;
};

/// The depth that a rounded sum of more than `longest_running_sum` terms adds up by itself, before it adds
/// that to the total. It depends on nothing but the depth, so that a row has the same bits in any batch.
int64_t summation_chunk(int64_t depth);

/// Of a block of a product on pieces. Its sums for one panel then take 32 KiB.
inline constexpr int64_t most_piece_rows = 256;

class BlockedProduct {
 public:
  BlockedProduct(const Machine& machine, const MicroKernel& kernel, const ProductSize& size);

  const ProductSize& size() const { return size_; }
  /// The most rows that a block has, in this product or in one from `with_rows`.
  int64_t most_rows() const { return most_rows_; }
  /// The most terms of a sum that one call adds.
  int64_t chunk() const { return chunk_taps_ * chunk_depth_; }
  /// Whether all the panels of a group stay in L2 from one block to the next.
  bool weights_fit() const { return weights_fit_; }
  /// Whether each chunk of the depth has to start from zero, and then be added to the output.
  bool sums_apart() const { return sums_apart_; }

  /// The same blocking for fewer rows, on one thread.
  BlockedProduct with_rows(int64_t rows) const;

  int64_t block_count() const;
  ProductBlock block(int64_t index) const;
  /// Shares the blocks among the threads. `body` is to call `multiply` for each group of its block.
  void for_blocks(const Parallel& parallel,
                  FunctionRef<void(const ProductBlock&, std::byte* scratch)> body) const;

  /// On this thread alone: so many rows, and the columns from `first` to `last`.
  void multiply(PanelJob& job, int64_t rows, int64_t first, int64_t last) const;

 private:
  bool reads_in_place() const { return kernel_->left == LeftFormat::floats_in_place; }
  void cut_depth();
  void cut_for_cache(int64_t l2_bytes);
  void cut_for_threads(int64_t threads);
  bool shares_by_columns() const;
  void sum_chunks(PanelJob& job, int64_t rows, int64_t first, int64_t last) const;

  const MicroKernel* kernel_;
  ProductSize size_;
  Extent unit_;  // a block starts at a multiple of this
  int64_t chunk_taps_ = 0, chunk_depth_ = 0;
  Extent cached_;  // the largest block that suits the cache
  Extent block_;
  int64_t block_groups_ = 0, most_rows_ = 0;
  bool weights_fit_ = false, sums_apart_ = false;
};

}  // namespace plait::kernels
