#include "kernels/product/blocked_product.hpp"

#include <cmath>

#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

// Each of these is also the best of a sweep over the benchmark's networks on Zen 3 and Ice Lake, and all have
// a broad optimum.

/// Eight tiles of float32. That is enough to repay reading a panel from L2, and few enough that a block
/// writes its output nearly in order.
constexpr int64_t short_block_rows = 48;
/// Where the weights do not fit L2, a block's rows are used for this many columns. At 16 panels of AVX2 or 4
/// of AVX-512, fetching the rows is a small part of the block's time.
constexpr int64_t wide_block_columns = 256;
/// Small groups share a task up to this many multiply-adds, about 10 microseconds, which hides claiming it.
constexpr int64_t least_task_products = int64_t{1} << 19;
/// Below about 2 microseconds of work, handing a part to another core takes longer than it saves.
constexpr double flops_worth_sharing = 2e5;
/// From about 200 microseconds on, a core that a neighbour slows would keep the others waiting for longer
/// than further tasks cost.
constexpr double flops_worth_balancing = 2e7;
/// With this many tasks for each thread, an odd one out idles the others for an eighth of the time at most.
constexpr int64_t plenty_of_tasks = 8;
/// A chunk of a long sum is at least this deep, so that adding it to the total costs next to nothing.
constexpr int64_t shortest_summation_chunk = 768;

int64_t element_bytes(LeftFormat format, const ProductSize& size) {
  if (format == LeftFormat::pieces) return 2 * size.pieces;
  return format == LeftFormat::copied_bytes ? 1 : format == LeftFormat::copied_shorts ? 2 : sizeof(float);
}
int64_t element_bytes(PanelFormat format) { return format == PanelFormat::floats ? sizeof(float) : 1; }

class ScopedSetUp {
 public:
  explicit ScopedSetUp(const ThreadSetUp& set_up) : leave_(set_up.leave) {
    if (set_up.enter != nullptr) set_up.enter(saved_);
  }
  ~ScopedSetUp() {
    if (leave_ != nullptr) leave_(saved_);
  }
  ScopedSetUp(const ScopedSetUp&) = delete;
  ScopedSetUp& operator=(const ScopedSetUp&) = delete;

 private:
  void (*leave_)(const ThreadSetUp::Saved&);
  ThreadSetUp::Saved saved_;
};

}  // namespace

// The square root keeps both the chunks and the sum of the chunks short.
int64_t summation_chunk(int64_t depth) {
  return std::max(shortest_summation_chunk, static_cast<int64_t>(std::sqrt(static_cast<double>(depth))));
}

BlockedProduct::BlockedProduct(const Machine& machine, const MicroKernel& kernel, const ProductSize& size)
    : kernel_(&kernel), size_(size), unit_(kernel.tile) {
  // The vector kernel may have to compute some of a block's rows again.
  if (kernel.left == LeftFormat::pieces) unit_.columns = std::max(unit_.columns, machine.simd->panel_width);
  cut_depth();
  cut_for_cache(machine.l2_floats * static_cast<int64_t>(sizeof(float)));
  cut_for_threads(machine.threads);
}

void BlockedProduct::cut_depth() {
  const int64_t total = size_.taps * size_.depth;
  sums_apart_ = reads_in_place() && total > longest_running_sum;
  // A single tile of rows reuses nothing, and reading each panel straight through suits the memory best.
  const bool streams = reads_in_place() && size_.rows <= kernel_->tile.rows;
  const int64_t chunk = sums_apart_ ? summation_chunk(total)
                        : streams   ? total
                                    : std::min(total, kernel_->deepest_call);
  chunk_depth_ =
      size_.taps > 1 ? std::min(size_.run, size_.depth) : even_share(size_.depth, chunk, kernel_->depth_unit);
  chunk_taps_ = even_share(size_.taps, chunk / chunk_depth_);
}

// A block's rows stay in L2 while the panels pass them.
void BlockedProduct::cut_for_cache(int64_t l2_bytes) {
  const int64_t total_depth = size_.taps * size_.depth;
  const int64_t l2_elements = l2_bytes / element_bytes(kernel_->left, size_);
  weights_fit_ = total_depth * size_.columns <= l2_bytes / 2 / element_bytes(kernel_->right);
  if (kernel_->left == LeftFormat::pieces) {
    // Each block splits its rows anew, and perhaps the panels too, so it is as large as L2 allows.
    cached_ = {std::min(l2_elements / 2 / chunk(), most_piece_rows), size_.columns};
    // But if the panels stay there as they are, a short one writes its output more nearly in order.
    if (!size_.splits_panels && total_depth * size_.columns <= l2_elements / 2) cached_.rows = unit_.rows;
  } else if (!reads_in_place()) {
    // Each block copies its rows anew, so it takes all the columns.
    cached_ = {l2_elements / 4 / chunk(), size_.columns};
  } else if (weights_fit_) {
    cached_ = {short_block_rows, size_.columns};
  } else {
    // The block's outputs have to stay in L2 too, until its last chunk.
    cached_ = {l2_elements / 2 / std::max(chunk(), wide_block_columns), wide_block_columns};
  }
  const Extent tile = unit_;
  // Corrections take half of a SumBlock's rows in the time of one.
  if (kernel_->is_exact)
    cached_.rows =
        std::min(std::max(cached_.rows, SumBlock::rows / 2), SumBlock::rows / tile.rows * tile.rows);
  cached_.columns = even_share(size_.columns, cached_.columns, tile.columns);
  block_ = {even_share(size_.rows, cached_.rows, tile.rows), cached_.columns};
  most_rows_ = round_up(std::max<int64_t>(std::min(size_.rows, cached_.rows), 1), tile.rows);
  block_groups_ = even_share(size_.groups, least_task_products / total_depth / size_.columns / block_.rows);
}

// Threads want several tasks each, and the same number. The larger factor is cut, so that each thread reads
// only its part of that.
void BlockedProduct::cut_for_threads(int64_t threads) {
  if (threads == 1 || size_.flops() < flops_worth_sharing) return;
  const Extent tile = unit_;
  // Each cut of a product on pieces has one factor split once more.
  const int64_t each = kernel_->left == LeftFormat::pieces      ? 1
                       : size_.flops() >= flops_worth_balancing ? 4
                                                                : 2;
  const auto is_enough = [&](int64_t tasks) {
    return tasks >= threads * plenty_of_tasks || (tasks >= threads * each && tasks % threads == 0);
  };
  while (!is_enough(block_count())) {
    const bool can_cut_rows = block_.rows > 2 * tile.rows;
    if (block_.columns > tile.columns && (shares_by_columns() || !can_cut_rows)) {
      block_.columns = even_share(size_.columns, block_.columns - tile.columns, tile.columns);
    } else if (can_cut_rows) {
      block_.rows = even_share(size_.rows, block_.rows - tile.rows, tile.rows);
    } else {
      return;
    }
  }
}

// Bytes take so little time to multiply that their way between the cores' caches counts too: a thread that
// keeps its rows from layer to layer finds them in its own.
bool BlockedProduct::shares_by_columns() const {
  const int64_t depth = size_.taps * size_.depth;
  return kernel_->is_exact ? depth * size_.columns > size_.rows * (depth + size_.columns)
                           : size_.columns > size_.rows;
}

int64_t BlockedProduct::block_count() const {
  return ceil_div(size_.groups, block_groups_) * ceil_div(size_.rows, block_.rows) *
         ceil_div(size_.columns, block_.columns);
}

BlockedProduct BlockedProduct::with_rows(int64_t rows) const {
  BlockedProduct part = *this;
  part.size_.rows = rows;
  part.block_ = {even_share(rows, cached_.rows, kernel_->tile.rows), cached_.columns};
  return part;
}

ProductBlock BlockedProduct::block(int64_t index) const {
  const int64_t across = ceil_div(size_.columns, block_.columns);
  const int64_t down = ceil_div(size_.rows, block_.rows);
  // A thread takes neighbouring tasks. They share their rows, or, where the weights are the larger, their
  // columns.
  const bool by_columns = shares_by_columns();
  const int64_t group = index / across / down * block_groups_;
  const int64_t row = (by_columns ? index : index / across) % down * block_.rows;
  const int64_t column = (by_columns ? index / down : index) % across * block_.columns;
  return {group,  std::min(group + block_groups_, size_.groups),
          row,    std::min(block_.rows, size_.rows - row),
          column, std::min(column + block_.columns, size_.columns)};
}

void BlockedProduct::for_blocks(const Parallel& parallel,
                                FunctionRef<void(const ProductBlock&, std::byte*)> body) const {
  parallel.for_each(block_count(), [&](int64_t index, std::byte* scratch) { body(block(index), scratch); });
}

void BlockedProduct::multiply(PanelJob& job, int64_t rows, int64_t first, int64_t last) const {
  if (!kernel_->is_exact) {
    {
      const ScopedSetUp set_up(kernel_->set_up);
      sum_chunks(job, rows, first, last);
    }
    return job.finish(first, last - first);
  }
  const ScopedSetUp set_up(kernel_->set_up);
  for (int64_t column = first; column < last; column += SumBlock::columns) {
    const int64_t columns = std::min(SumBlock::columns, last - column);
    sum_chunks(job, rows, column, column + columns);
    job.finish(column, columns);
  }
}

void BlockedProduct::sum_chunks(PanelJob& job, int64_t rows, int64_t first, int64_t last) const {
  const int64_t panel_width = kernel_->tile.columns;
  const int64_t thin_unit = job.thin_panels(rows) * panel_width;
  for (PanelCall call; !call.is_last;) {
    call.taps = std::min(chunk_taps_, size_.taps - call.tap);
    call.depth = std::min(chunk_depth_, size_.depth - call.offset);
    const int64_t chunk = call.taps * call.depth;
    call.is_last = call.done + chunk == size_.taps * size_.depth;
    for (call.column = first; call.column < last; call.column += call.columns) {
      const int64_t left_over = last - call.column;
      call.is_thin = thin_unit > 0 && left_over >= 2 * panel_width;
      call.columns = call.is_thin ? left_over / thin_unit * thin_unit : std::min(panel_width, left_over);
      // The few panels of a SumBlock count together.
      if (!kernel_->is_exact || call.column == first) checkpoint(rows * chunk);
      job.multiply(call);
    }
    call.done += chunk;
    call.tap += call.taps;
    if (call.tap == size_.taps) {
      call.tap = 0;
      call.offset += call.depth;
    }
  }
}

}  // namespace plait::kernels
