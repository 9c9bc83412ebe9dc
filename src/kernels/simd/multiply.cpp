// The one matrix micro-kernel. It reads its left rows where they lie, so it serves MatMul, convolution,
// Winograd and attention without copying them.
#include <array>

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t unrolled_depth = 4;

constexpr int64_t cache_line_bytes = 64;

/// In each unrolled step: enough for eight tiles to fetch a panel as large as the one that they read.
constexpr int64_t prefetches_for(int64_t vectors) {
  return ceil_div(vectors * lanes * static_cast<int64_t>(sizeof(float)), 2 * cache_line_bytes);
}

/// A stream of prefetches, spread over the whole product.
struct Prefetcher {
  HWY_INLINE void advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += step;
    conceal(next);
  }

  uintptr_t next;
  uintptr_t step;
};

/// Where the present product of a series lies.
struct Cursor {
  const float* left;
  const float* panel;
  float* out;
  Prefetcher prefetcher;
};

template <int rows, int vectors>
HWY_INLINE void add_products(Vec (&sums)[rows][vectors], const float* const (&left)[rows], int64_t k,
                             const float* panel) {
  Vec weights[vectors];
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v) weights[v] = load(panel + v * lanes);
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    const Vec x = splat(left[r][k]);
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) accumulate(sums[r][v], x, weights[v]);
  }
}

/// Calls `body(row, vector, address, access)` for each vector of a tile, with the last of each row through
/// `last`.
template <int rows, int vectors, class T, class Last, class Body>
HWY_INLINE void for_tile(RowsOf<T> tile, Last last, const Body& body) {
  T* row = tile.data;
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r, row += tile.stride) {
    conceal(row);
    PLAIT_UNROLL
    for (int v = 0; v + 1 < vectors; ++v) body(r, v, row + v * lanes, Whole());
    body(r, vectors - 1, row + (vectors - 1) * lanes, last);
  }
}

template <int rows, int vectors>
HWY_INLINE void add_run(Vec (&sums)[rows][vectors], const float* const (&left)[rows], int64_t depth,
                        const float*& panel, Prefetcher& prefetcher) {
  // `left` points past the run, and the index counts up to zero.
  int64_t k = -depth;
  for (; k % unrolled_depth != 0; ++k, panel += vectors * lanes) {
    conceal(k);
    add_products(sums, left, k, panel);
  }
  for (; k != 0; k += unrolled_depth, panel += unrolled_depth * vectors * lanes) {
    conceal(k);
    PLAIT_UNROLL
    for (int step = 0; step < unrolled_depth; ++step) {
      if (step < prefetches_for(vectors)) prefetcher.advance();
      add_products(sums, left, k + step, panel + step * vectors * lanes);
    }
  }
}

template <int rows, int vectors, class Last>
HWY_INLINE void multiply_tile(const PanelProduct& job, int64_t row, Last last, Cursor& cursor) {
  const auto tile_of = [&]<class T>(T* data, int64_t stride) {
    return RowsOf<T>{data + row * stride, stride};
  };
  Vec sums[rows][vectors];
  if (job.accumulate) {
    for_tile<rows, vectors>(tile_of(cursor.out, job.out.stride), last,
                            [&](int r, int v, float* at, auto access)
                                PLAIT_LAMBDA { sums[r][v] = access.load(at); });
  } else {
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Vec start = job.bias != nullptr ? load(job.bias + v * lanes) : zero();
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) sums[r][v] = start;
    }
  }

  const float* panel = cursor.panel;
  const float* left[rows];
  Prefetcher prefetcher = cursor.prefetcher;
  // One loop serves both kinds of rows. Given a loop for each, g++ shuffles the sums between registers in
  // one.
  int64_t tap = 0;
  do {
    if (job.left.pointers == nullptr) {
      const float* end = tile_of(cursor.left, job.left.rows.stride).data + job.depth;
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r, end += job.left.rows.stride) {
        conceal(end);
        left[r] = end;
      }
    } else {
      const float* const* pointers = job.left.pointers + tap * job.left.pointer_stride + row;
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) left[r] = pointers[r] + job.left.offset + job.depth;
    }
    add_run(sums, left, job.depth, panel, prefetcher);
  } while (++tap < job.taps);
  cursor.prefetcher.next = prefetcher.next;

  if (job.residual.data != nullptr) {
    for_tile<rows, vectors>(tile_of(job.residual.data, job.residual.stride), last,
                            [&](int r, int v, const float* at, auto access)
                                PLAIT_LAMBDA { sums[r][v] = hn::Add(sums[r][v], access.load(at)); });
  }
  const Rows out = tile_of(cursor.out, job.out.stride);
  const Clamp clamp(job.activation);
  if (job.activation.kind == Activation::Kind::clamp &&
      clamp.high == std::numeric_limits<float>::infinity()) {
    for_tile<rows, vectors>(out, last, [&](int r, int v, float* at, auto access) PLAIT_LAMBDA {
      access.store(at_least(splat(clamp.low), sums[r][v]), at);
    });
  } else if (job.activation.kind == Activation::Kind::clamp) {
    for_tile<rows, vectors>(out, last, [&](int r, int v, float* at, auto access) PLAIT_LAMBDA {
      access.store(clamp(sums[r][v]), at);
    });
  } else {
    for_tile<rows, vectors>(
        out, last, [&](int r, int v, float* at, auto access) PLAIT_LAMBDA { access.store(sums[r][v], at); });
  }
}

template <int rows, int vectors, bool ragged>
void multiply_tiles(const PanelProduct& job, int64_t row, int64_t tiles, Cursor& cursor) {
  for (; tiles > 0; --tiles, row += rows) {
    conceal(row);
    if constexpr (ragged) {
      multiply_tile<rows, vectors>(job, row, Partial{job.extent.columns % lanes}, cursor);
    } else {
      multiply_tile<rows, vectors>(job, row, Whole(), cursor);
    }
  }
}

using TileLoop = void (*)(const PanelProduct&, int64_t, int64_t, Cursor&);

/// Indexed by [ragged][vectors - 1][rows - 1], flattened.
template <size_t... index>
constexpr std::array<TileLoop, sizeof...(index)> list_tile_loops(std::index_sequence<index...>) {
  constexpr size_t rows = float_tile_rows;
  return {
      multiply_tiles<index % rows + 1, index / rows % panel_vectors + 1, (index >= rows * panel_vectors)>...};
}
constexpr auto tile_loops =
    list_tile_loops(std::make_index_sequence<(lanes > 1 ? 2 : 1) * panel_vectors * float_tile_rows>());

}  // namespace

void multiply(const PanelProduct& product, const ProductSeries& series) {
  const auto rows = static_cast<uint32_t>(product.extent.rows);
  const int64_t columns = product.extent.columns;
  const TileLoop* by_rows =
      &tile_loops[((columns % lanes != 0 ? panel_vectors : 0) + (columns - 1) / lanes) * float_tile_rows];

  // A tile of one to three rows has too few sums to hide the latency of a multiply-add, so the rows are
  // shared evenly: 49 are four tiles of 6 and five of 5.
  const uint32_t tiles = (rows + float_tile_rows - 1) / float_tile_rows;
  const uint32_t height = rows / tiles;
  const uint32_t taller = rows % tiles;

  Cursor cursor{product.left.rows.data,
                static_cast<const float*>(product.panel),
                product.out.data,
                {reinterpret_cast<uintptr_t>(product.panel), 0}};
  const int64_t steps = series.count * tiles * product.taps * (product.depth / unrolled_depth) *
                        prefetches_for(ceil_div(columns, lanes));
  if (steps > 0 && product.prefetch_bytes > 0) {
    cursor.prefetcher = {
        reinterpret_cast<uintptr_t>(product.prefetch),
        static_cast<uintptr_t>(std::min(cache_line_bytes, (product.prefetch_bytes + steps - 1) / steps))};
  }
  for (int64_t index = 0;;) {
    if (taller > 0) by_rows[height](product, 0, taller, cursor);
    by_rows[height - 1](product, taller * (height + 1), tiles - taller, cursor);
    if (++index == series.count) return;
    cursor.left += series.left_step;
    cursor.panel += series.panel_step;
    cursor.out += series.out_step;
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
