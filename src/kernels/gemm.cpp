#include "kernels/gemm.hpp"

#include "kernels/loops.hpp"

namespace plait::kernels {

Gemm::Gemm(const Machine& machine, const ProductSize& size) : inner_(machine.inner), size_(size) {
  // A chunk of one panel stays in L1 while the block's rows pass it, and those stay in L2 while the panels
  // pass. With a few rows nothing is reused, and reading each panel straight through suits the memory best.
  const int64_t total_depth = size.taps * size.depth;
  const int64_t chunk = size.rows <= Inner::tile_rows ? total_depth : tune("KC", 768);

  chunk_depth_ = size.taps > 1 ? std::min(size.run, size.depth) : even_share(size.depth, chunk, 16);
  chunk_taps_ = even_share(size.taps, chunk / chunk_depth_);

  // Weights that stay in L2 need little reuse, and short blocks write the output nearly in order.
  const bool weights_fit = total_depth * size.columns <= machine.l2_floats / 2;
  const int64_t rows =
      weights_fit ? tune("MS", 48)
                  : tune("MB", machine.l2_floats / 2) / std::max(chunk_taps_ * chunk_depth_, chunk / 2 + 1);
  block_rows_ = even_share(size.rows, rows, Inner::tile_rows);
  block_columns_ =
      even_share(size.columns, weights_fit ? size.columns : tune("NC", 256), inner_->panel_width);
}

void Gemm::run(const Workforce& workforce, Source source) const {
  int64_t rows = block_rows_;
  int64_t columns = block_columns_;
  const auto tasks = [&] {
    return size_.groups * ceil_div(size_.rows, rows) * ceil_div(size_.columns, columns);
  };
  // Threads want several tasks each, and the same number. Cut the larger factor, so that each reads only its
  // part.
  constexpr double flops_worth_sharing = 2e5;
  if (const int64_t threads = workforce.size(); threads > 1 && size_.flops() >= flops_worth_sharing) {
    while (tasks() < threads * 8 && (tasks() < threads * 2 || tasks() % threads != 0)) {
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
  workforce.for_each(tasks(), [&](int64_t task, std::byte* scratch) {
    const int64_t row = task / across % down * rows;
    const int64_t column = task % across * columns;
    const int64_t count = std::min(rows, size_.rows - row);
    multiply(source(task / across / down, row, count, scratch), count, column,
             std::min(column + columns, size_.columns));
  });
}

void Gemm::multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last) const {
  const int64_t total_depth = size_.taps * size_.depth;
  const int64_t panel_width = inner_->panel_width;
  const auto width_at = [&](int64_t column) {
    return round_up(std::min(panel_width, size_.columns - column), inner_->lanes);
  };
  const auto panel_at = [&](int64_t column, int64_t k) {
    return operands.panels + column * total_depth + k * width_at(column);
  };

  PanelProduct product;

  for (int64_t done = 0, tap = 0, offset = 0; done < total_depth;) {
    product.taps = std::min(chunk_taps_, size_.taps - tap);
    product.depth = std::min(chunk_depth_, size_.depth - offset);
    product.left = operands.left;
    if (product.left.pointers != nullptr) {
      product.left.pointers += tap * product.left.pointer_stride;
      product.left.offset += offset;
    } else {
      product.left.rows.data += offset;
    }
    const int64_t chunk = product.taps * product.depth;
    const bool is_last = done + chunk == total_depth;
    product.accumulate = done > 0;
    if (is_last) product.activation = operands.epilogue.activation;

    for (int64_t column = first; column < last; column += panel_width) {
      product.extent = {rows, std::min(panel_width, last - column)};
      product.panel = panel_at(column, done);
      product.out = operands.out.at(0, column);
      if (operands.epilogue.bias != nullptr) product.bias = operands.epilogue.bias + column;
      if (is_last) product.residual = operands.epilogue.residual.at(0, column);
      // A real run reads its weights cold. After the last chunk come those of the next task, likely this
      // thread's.
      const int64_t next = column + panel_width;
      product.prefetch = next < last ? panel_at(next, done)
                         : !is_last  ? panel_at(first, done + chunk)
                                     : panel_at(next < size_.columns ? next : 0, 0);
      product.prefetch_bytes = chunk * panel_width * static_cast<int64_t>(sizeof(float));
      inner_->multiply(product, {});
    }
    done += chunk;
    if ((tap += product.taps) == size_.taps) {
      tap = 0;
      offset += product.depth;
    }
  }
  if (const Activation& activation = operands.epilogue.activation; activation.needs_pass()) {
    inner_->activate(activation, {rows, last - first}, operands.out.at(0, first), operands.out.at(0, first));
  }
}

}  // namespace plait::kernels
