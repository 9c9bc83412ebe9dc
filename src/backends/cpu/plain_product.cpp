// Matrix products of float64 and of integers. A task packs a panel of the right factor, a chunk of the depth
// at a time, and takes a block of rows past it.
#include "backends/cpu/elements/plain_loop.hpp"
#include "backends/cpu/matmul.hpp"
#include "backends/cpu/stacks.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/move.hpp"

namespace plait::cpu {
namespace {

template <class Integer>
void multiply_integers(const kernels::PlainTile<Integer>& tile) {
  for (int64_t row = 0; row < tile.wanted_rows; ++row) {
    Integer sums[tile.columns];
    std::copy_n(tile.totals + row * tile.columns, tile.columns, sums);
    for (int64_t k = 0; k < tile.depth; ++k) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < tile.columns; ++i)
        sums[i] += tile.left[row][k] * tile.panel[k * tile.columns + i];
    }
    std::copy_n(sums, tile.columns, tile.totals + row * tile.columns);
  }
}

template <class T>
struct PlainProduct {
  using Tile = kernels::PlainTile<T>;
  /// A chunk of a panel is 24 KiB, which stays in L1. So many rows repay packing it, and their chunks stay in
  /// L2.
  static constexpr int64_t chunk_depth = 192, block_rows = 32 * Tile::rows;
  static constexpr size_t scratch_bytes = (chunk_depth + block_rows) * Tile::columns * sizeof(T);

  void multiply_block(const T* left, const T* right, T* result, kernels::Extent extent, T* panel) const {
    T* const totals = panel + chunk_depth * Tile::columns;
    std::fill_n(totals, round_up(extent.rows, Tile::rows) * Tile::columns, 0);
    const auto move = [](kernels::Extent size, const T* from, kernels::Steps source, T* to,
                         kernels::Steps target) {
      kernels::move_elements(sizeof(T), size, reinterpret_cast<const std::byte*>(from), source,
                             reinterpret_cast<std::byte*>(to), target);
    };
    for (int64_t done = 0; done < matrix.depth; done += chunk_depth) {
      Tile tile{.depth = std::min(chunk_depth, matrix.depth - done), .panel = panel};
      checkpoint(tile.depth * extent.rows);
      if (extent.columns < Tile::columns) std::fill_n(panel, tile.depth * Tile::columns, 0);
      move({tile.depth, extent.columns}, right + done * matrix.depth_stride,
           {matrix.depth_stride, matrix.column_stride}, panel, {Tile::columns, 1});
      for (int64_t top = 0; top < extent.rows; top += Tile::rows) {
        for (int64_t row = 0; row < Tile::rows; ++row)
          tile.left[row] = left + std::min(top + row, extent.rows - 1) * left_stride + done;
        tile.wanted_rows = std::min(Tile::rows, extent.rows - top);
        tile.totals = totals + top * Tile::columns;
        multiply(tile);
      }
    }
    move(extent, totals, {Tile::columns, 1}, result, {out_stride, 1});
  }

  void operator()(const Frame& frame) const {
    const int64_t share = kernels::even_share(rows, block_rows, Tile::rows), down = ceil_div(rows, share);
    const int64_t across = ceil_div(matrix.columns, Tile::columns);
    kernels::for_runs(
        frame.parallel, batch.count() * down * across, share * matrix.depth,
        [&](int64_t first, int64_t count, std::byte* scratch) {
          for (int64_t task = first; task < first + count; ++task) {
            const auto offsets = batch.offsets(task / across / down);
            const int64_t row = task / across % down * share, column = task % across * Tile::columns;
            multiply_block(frame.at<T>(at[0]) + offsets[0] + row * left_stride,
                           frame.at<T>(at[1]) + offsets[1] + column * matrix.column_stride,
                           frame.at<T>(at[2]) + offsets[2] + row * out_stride + column,
                           {std::min(share, rows - row), std::min(Tile::columns, matrix.columns - column)},
                           reinterpret_cast<T*>(scratch));
          }
        });
  }

  void (*multiply)(const Tile&);
  kernels::LoopNest<3> batch;
  kernels::StridedMatrix matrix;  ///< only its sizes and strides
  int64_t rows, left_stride, out_stride;
  std::array<Address, 3> at;
};

}  // namespace

void emit_plain_product(Lowering& lowering, const kernels::SimdTarget& simd, const Place& a, const Place& b,
                        const Place& out) {
  const size_t last = out.rank() - 2;
  const Shape leading = out.shape.slice(0, last);
  const Place left = stacked(a.strides.back() == 1 ? a : copied(lowering, a, row_major(a.rank())), leading),
              right = stacked(b, leading);
  kernels::LoopNest<3> batch;
  for (size_t axis = 0; axis < last; ++axis)
    batch.add(leading[axis], {left.strides[axis], right.strides[axis], out.strides[axis]});
  const auto emit = [&]<class T>(void (*multiply)(const kernels::PlainTile<T>&)) {
    lowering.reserve_scratch(PlainProduct<T>::scratch_bytes);
    lowering.emit("matmul.plain", 2.0 * out.size() * a.shape.back(),
                  PlainProduct<T>{multiply,
                                  batch,
                                  matrix_of(right),
                                  out.shape[last],
                                  left.strides[last],
                                  out.strides[last],
                                  {left.address, right.address, out.address}});
  };
  if (out.type == DataType::float64) return emit(simd.multiply_doubles);
  out.type == DataType::int64 ? emit(&multiply_integers<uint64_t>) : emit(&multiply_integers<uint32_t>);
}

}  // namespace plait::cpu
