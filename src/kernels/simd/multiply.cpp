// The one matrix micro-kernel. It reads its left rows where they lie, so it serves MatMul, convolution, Winograd and
// attention without copying them.
#include <array>

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t unrolled_depth = 4;

/// A stream of prefetches, one per unrolled step, spread over the whole product.
struct Prefetcher {
  uintptr_t next;
  uintptr_t step;
};

template <int rows, int vectors>
HWY_INLINE void add_products(Vec (&sums)[rows][vectors], const float* const (&left)[rows], int64_t k, const float* panel) {
  Vec weights[vectors];
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v) weights[v] = load(panel + v * lanes);
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    const Vec x = splat(left[r][k]);
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
  }
}

/// Calls `body(row, vector, access)` for each of a tile's vectors, with the last of each row through `last`.
template <int rows, int vectors, class Last, class Body>
HWY_INLINE void for_tile(Last last, const Body& body) {
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v + 1 < vectors; ++v) body(r, v, Whole());
    body(r, vectors - 1, last);
  }
}

template <int rows, int vectors, class Last>
HWY_INLINE void multiply_tile(const PanelProduct& job, int64_t row, Last last, Prefetcher& prefetcher) {
  const int64_t out_stride = job.out.stride;
  float* const out = job.out.data + row * out_stride;
  Vec sums[rows][vectors];
  if (job.accumulate) {
    for_tile<rows, vectors>(last, [&](int r, int v, auto access) PLAIT_LAMBDA {
      sums[r][v] = access.load(out + r * out_stride + v * lanes);
    });
  } else {
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Vec start = job.bias != nullptr ? load(job.bias + v * lanes) : zero();
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) sums[r][v] = start;
    }
  }

  const float* panel = job.panel;
  const int64_t depth = job.depth;
  uintptr_t prefetch = prefetcher.next;
  const uintptr_t prefetch_step = prefetcher.step;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const float* left[rows];
    if (job.left.pointers != nullptr) {
      const float* const* pointers = job.left.pointers + tap * job.left.pointer_stride + row;
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) left[r] = pointers[r] + job.left.offset;
    } else {
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) left[r] = job.left.rows.data + (row + r) * job.left.rows.stride;
    }
    int64_t k = 0;
    for (; k + unrolled_depth <= depth; k += unrolled_depth) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      prefetch += prefetch_step;
      PLAIT_UNROLL
      for (int step = 0; step < unrolled_depth; ++step, panel += vectors * lanes) add_products(sums, left, k + step, panel);
    }
    for (; k < depth; ++k, panel += vectors * lanes) add_products(sums, left, k, panel);
  }
  prefetcher.next = prefetch;

  if (job.residual.data != nullptr) {
    const ConstRows residual = job.residual.at(row);
    for_tile<rows, vectors>(last, [&](int r, int v, auto access) PLAIT_LAMBDA {
      sums[r][v] = hn::Add(sums[r][v], access.load(residual.data + r * residual.stride + v * lanes));
    });
  }
  if (job.activation.kind == Activation::Kind::clamp) {
    const Clamp clamp(job.activation);
    for_tile<rows, vectors>(last, [&](int r, int v, auto) PLAIT_LAMBDA { sums[r][v] = clamp(sums[r][v]); });
  }
  for_tile<rows, vectors>(last, [&](int r, int v, auto access) PLAIT_LAMBDA {
    access.store(sums[r][v], out + r * out_stride + v * lanes);
  });
}

template <int rows, int vectors, bool ragged>
void multiply_tiles(const PanelProduct& job, int64_t row, int64_t tiles, Prefetcher& prefetcher) {
  for (; tiles > 0; --tiles, row += rows) {
    if constexpr (ragged) {
      multiply_tile<rows, vectors>(job, row, Partial{job.extent.columns % lanes}, prefetcher);
    } else {
      multiply_tile<rows, vectors>(job, row, Whole(), prefetcher);
    }
  }
}

using TileLoop = void (*)(const PanelProduct&, int64_t, int64_t, Prefetcher&);

/// Indexed by [ragged][vectors - 1][rows - 1], flattened.
template <size_t... index>
constexpr std::array<TileLoop, sizeof...(index)> list_tile_loops(std::index_sequence<index...>) {
  constexpr size_t rows = Inner::tile_rows;
  return {multiply_tiles<index % rows + 1, index / rows % panel_vectors + 1, (index >= rows * panel_vectors)>...};
}
constexpr auto tile_loops = list_tile_loops(std::make_index_sequence<(lanes > 1 ? 2 : 1) * panel_vectors * Inner::tile_rows>());

}  // namespace

void multiply(const PanelProduct& product) {
  const auto rows = static_cast<uint32_t>(product.extent.rows);
  const int64_t columns = product.extent.columns;
  const TileLoop* by_rows = &tile_loops[((columns % lanes != 0 ? panel_vectors : 0) + (columns - 1) / lanes) * Inner::tile_rows];

  // A tile of one to three rows has too few sums to hide the latency of a multiply-add, so the rows are shared
  // evenly: 49 are four tiles of 6 and five of 5.
  const uint32_t tiles = (rows + Inner::tile_rows - 1) / Inner::tile_rows;
  const uint32_t height = rows / tiles;
  const uint32_t taller = rows % tiles;

  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(product.panel), 0};
  if (const int64_t steps = tiles * product.taps * (product.depth / unrolled_depth); steps > 0 && product.prefetch_bytes > 0) {
    constexpr int64_t cache_line = 64;
    prefetcher = {reinterpret_cast<uintptr_t>(product.prefetch),
                  static_cast<uintptr_t>(std::min(cache_line, (product.prefetch_bytes + steps - 1) / steps))};
  }
  if (taller > 0) by_rows[height](product, 0, taller, prefetcher);
  by_rows[height - 1](product, taller * (height + 1), tiles - taller, prefetcher);
  if (Clamp::leaves(product.activation)) activate(product.activation, product.extent, product.out, product.out);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
