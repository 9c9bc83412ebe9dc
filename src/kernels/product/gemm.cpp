#include "kernels/product/gemm.hpp"

#include <cmath>
#include <utility>

#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {

namespace {

// These are the best of sweeps over the benchmark's networks on Zen 3 and Ice Lake; all have a broad optimum.
constexpr int64_t deepest_chunk = 768;
constexpr int64_t short_block_rows = 48;
constexpr int64_t wide_block_columns = 256;
constexpr int64_t least_task_products = int64_t{1} << 19;
constexpr double flops_worth_sharing = 2e5;
constexpr double flops_worth_balancing = 2e7;

/// The depth that a long product sums by itself, before it adds that to the total. The square root keeps both
/// kinds of sum short. It depends on nothing else, so that a row has the same bits in any batch.
int64_t summation_chunk(int64_t depth) {
  return std::max(deepest_chunk, static_cast<int64_t>(std::sqrt(static_cast<double>(depth))));
}

}  // namespace

void multiply_unpacked(const Inner& inner, PanelProduct product, RightSteps steps) {
  const int64_t depth = product.depth;
  const int64_t chunk = depth > longest_running_sum ? summation_chunk(depth) : depth;
  for (int64_t done = 0; done < depth; done += chunk) {
    checkpoint(chunk * product.extent.columns);
    product.depth = std::min(chunk, depth - done);
    inner.multiply_thin(product, steps);
    product.left = product.left.from_depth(chunk);
    product.panel += product.depth * steps.depth;
    product.residual = product.out;
  }
}

Gemm::Gemm(const Machine& machine, const ProductSize& size) : inner_(machine.inner), size_(size) {
  // A block's rows stay in L2 while the panels pass them. With a few rows nothing is reused, and reading each
  // panel straight through suits the memory best.
  const int64_t total_depth = size.taps * size.depth;
  sums_apart_ = total_depth > longest_running_sum;
  const int64_t chunk = sums_apart_                     ? summation_chunk(total_depth)
                        : size.rows <= Inner::tile_rows ? total_depth
                                                        : deepest_chunk;
  chunk_depth_ = size.taps > 1 ? std::min(size.run, size.depth) : even_share(size.depth, chunk, cache_line);
  chunk_taps_ = even_share(size.taps, chunk / chunk_depth_);

  // Weights that stay in L2 need little reuse, and short blocks write the output nearly in order.
  weights_fit_ = total_depth * size.columns <= machine.l2_floats / 2;
  const int64_t rows = weights_fit_
                           ? short_block_rows
                           : machine.l2_floats / 2 / std::max(chunk_taps_ * chunk_depth_, wide_block_columns);
  most_rows_ = round_up(std::max<int64_t>(std::min(size.rows, rows), 1), Inner::tile_rows);
  block_rows_ = even_share(size.rows, rows, Inner::tile_rows);
  block_columns_ =
      even_share(size.columns, weights_fit_ ? size.columns : wide_block_columns, inner_->panel_width);
  block_groups_ = even_share(size.groups, least_task_products / total_depth / size.columns / block_rows_);
}

void Gemm::for_tasks(const Workforce& workforce, FunctionRef<void(const Task&, std::byte*)> body) const {
  int64_t rows = block_rows_;
  int64_t columns = block_columns_;
  const int64_t layers = ceil_div(size_.groups, block_groups_);
  const auto tasks = [&] { return layers * ceil_div(size_.rows, rows) * ceil_div(size_.columns, columns); };
  // Threads want several tasks each, and the same number. Cut the larger factor, so that each reads only its
  // part.
  if (const int64_t threads = workforce.size(); threads > 1 && size_.flops() >= flops_worth_sharing) {
    // Long tasks are cut finer, or a core that a neighbour slows would keep the others waiting.
    const int64_t each = size_.flops() >= flops_worth_balancing ? 4 : 2;
    while (tasks() < threads * 8 && (tasks() < threads * each || tasks() % threads != 0)) {
      const bool can_cut_rows = rows > 2 * Inner::tile_rows;
      const bool can_cut_columns = columns > inner_->panel_width;
      if (can_cut_columns && (size_.columns > size_.rows || !can_cut_rows)) {
        columns = even_share(size_.columns, columns - inner_->panel_width, inner_->panel_width);
      } else if (can_cut_rows) {
        rows = even_share(size_.rows, rows - Inner::tile_rows, Inner::tile_rows);
      } else {
        break;
      }
    }
  }
  const int64_t across = ceil_div(size_.columns, columns);
  const int64_t down = ceil_div(size_.rows, rows);
  // A thread takes neighbouring tasks. They share their rows, or, where the weights are the larger, their
  // columns.
  const bool by_columns = size_.columns > size_.rows;
  workforce.for_each(tasks(), [&](int64_t index, std::byte* scratch) {
    const int64_t group = index / across / down * block_groups_;
    const int64_t row = (by_columns ? index : index / across) % down * rows;
    const int64_t column = (by_columns ? index / down : index) % across * columns;
    body({group, std::min(group + block_groups_, size_.groups), row, std::min(rows, size_.rows - row), column,
          std::min(column + columns, size_.columns)},
         scratch);
  });
}

void Gemm::run(const Workforce& workforce, FunctionRef<Operands(int64_t, int64_t)> source) const {
  for_tasks(workforce, [&](const Task& task, std::byte*) {
    for (int64_t group = task.first_group; group < task.last_group; ++group) {
      Operands operands = source(group, task.row);
      operands.is_bottom = task.row + task.rows == size_.rows;
      multiply(operands, task.rows, task.first_column, task.last_column);
    }
  });
}

void Gemm::multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last) const {
  sum_products(operands, rows, first, last);
  if (const Activation& activation = operands.epilogue.activation; activation.needs_pass()) {
    inner_->activate(activation, {rows, last - first}, operands.out.at(0, first), operands.out.at(0, first));
  }
}

void Gemm::sum_products(const Operands& operands, int64_t rows, int64_t first, int64_t last) const {
  const ScopedFloatMode flushing(flushing_float_mode);
  const int64_t total_depth = size_.taps * size_.depth;
  const int64_t panel_width = inner_->panel_width;
  const auto width_at = [&](int64_t column) {
    return round_up(std::min(panel_width, size_.columns - column), inner_->lanes);
  };
  const auto panel_at = [&](int64_t column, int64_t k) {
    return operands.panels + column * total_depth + k * width_at(column);
  };

  // A real run reads its weights cold. After the last chunk come those of the next task, likely this
  // thread's; and after the last task those of the next layer, which are packed right behind.
  const auto panel_after = [&](int64_t column, int64_t k, int64_t chunk) {
    const int64_t next = column + panel_width;
    if (next < last) return panel_at(next, k);
    if (k + chunk < total_depth) return panel_at(first, k + chunk);
    if (next < size_.columns) return panel_at(next, 0);
    return panel_at(operands.is_bottom ? round_up(size_.columns, inner_->lanes) : 0, 0);
  };
  const bool fetches_ahead = weights_fit_ && !operands.ahead.empty();
  int64_t fetched = 0;

  PanelProduct product;

  for (int64_t done = 0, tap = 0, offset = 0; done < total_depth;) {
    product.taps = std::min(chunk_taps_, size_.taps - tap);
    product.depth = std::min(chunk_depth_, size_.depth - offset);
    product.left = operands.left.from_depth(offset);
    product.left.pointers += tap * product.left.pointer_stride;
    const int64_t chunk = product.taps * product.depth;
    const bool is_last = done + chunk == total_depth;
    product.accumulate = done > 0 && !sums_apart_;
    if (is_last) product.activation = operands.epilogue.activation;

    for (int64_t column = first; column < last; column += product.extent.columns) {
      // A row or two take all the whole panels in one call.
      const bool is_thin = rows <= Inner::thin_rows && last - column >= 2 * panel_width;
      product.extent = {
          rows, is_thin ? (last - column) / panel_width * panel_width : std::min(panel_width, last - column)};
      product.panel = panel_at(column, done);
      product.out = operands.out.at(0, column);
      product.bias =
          operands.epilogue.bias != nullptr && done == 0 ? operands.epilogue.bias + column : nullptr;
      if (sums_apart_ && done > 0) {
        product.residual = product.out;
      } else if (sums_apart_ || is_last) {
        product.residual = operands.epilogue.residual.at(0, column);
      }
      checkpoint(rows * chunk);
      if (is_thin) {
        inner_->multiply_thin(product, {panel_width, panel_width * total_depth});
        continue;
      }
      const int64_t floats = fetches_ahead ? std::ssize(operands.ahead) * product.extent.columns /
                                                 (last - first) * chunk / total_depth
                                           : chunk * panel_width;
      product.prefetch = fetches_ahead ? operands.ahead.data() + std::exchange(fetched, fetched + floats)
                                       : panel_after(column, done, chunk);
      product.prefetch_bytes = floats * static_cast<int64_t>(sizeof(float));
      inner_->multiply(product, {});
    }
    done += chunk;
    tap += product.taps;
    if (tap == size_.taps) {
      tap = 0;
      offset += product.depth;
    }
  }
}

}  // namespace plait::kernels
