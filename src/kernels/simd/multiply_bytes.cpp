// The vector micro-kernels on 8-bit integers. A lane holds a word of one column's weights, and a word of a
// row is broadcast to meet it.
#include "kernels/isa/dot.hpp"
#include "kernels/product/fetcher.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int vectors = byte_panel_vectors;
constexpr int64_t vector_bytes = 4 * lanes;

template <ByteStep step, int rows, int used = vectors>
HWY_INLINE void multiply_tile(const ByteProduct& job, int64_t row) {
  Words sums[rows][used];
  const uint8_t* left[rows];
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    const uint8_t* start = job.left.data + (row + r) * job.left.stride;
    conceal(start);
    left[r] = start;
    PLAIT_UNROLL
    for (int v = 0; v < used; ++v) sums[r][v] = hn::Zero(word_tag);
  }

  // A sum within a budget takes two words at a time.
  constexpr int words = step == ByteStep::budget ? 2 : 1;
  constexpr int64_t unrolled_bytes = step == ByteStep::shorts ? 8 : 16;
  const int8_t* panel = job.panel;
  for (int64_t start = 0, depth = job.depth; start < depth; start += unrolled_bytes) {
    conceal(start);
    PLAIT_UNROLL
    for (int64_t k = 0; k < unrolled_bytes; k += 4 * words, panel += words * vectors * vector_bytes) {
      Words weights[words * vectors];
      PLAIT_UNROLL
      for (int i = 0; i < words * vectors; ++i) weights[i] = load_words(panel + i * vector_bytes, Whole());
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Words x = splat_four(left[r] + start + k);
        [[maybe_unused]] const Words next = splat_four(left[r] + start + k + 4 * (words - 1));
        PLAIT_UNROLL
        for (int v = 0; v < used; ++v) {
          if constexpr (step == ByteStep::shorts) {
            add_short_dot(sums[r][v], x, weights[v]);
          } else if constexpr (step != ByteStep::budget) {
            add_byte_dot<step == ByteStep::dot_model>(sums[r][v], x, weights[v]);
          } else {
#if HWY_TARGET != HWY_SCALAR
            add_halves(sums[r][v], hn::Add(multiply_neighbours(x, weights[v]),
                                           multiply_neighbours(next, weights[vectors + v])));
#endif
          }
        }
      }
    }
  }

  const Sums out = job.out;
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < used; ++v)
      store_words(sums[r][v], out.data + (row + r) * out.stride + v * lanes, Whole());
  }
}

#if HWY_TARGET == HWY_NEON
/// Each sum is a square of two rows by two columns. An odd row at the end is computed twice.
template <int pairs>
HWY_INLINE void multiply_squares(const ByteProduct& job, int64_t row) {
  constexpr hn::Repartition<uint64_t, Tag> half_tag;
  constexpr int squares = 2 * vectors;
  const auto halves = [&](Words words) PLAIT_LAMBDA { return hn::BitCast(half_tag, words); };
  const auto lower = [&](Words a, Words b) PLAIT_LAMBDA {
    return hn::BitCast(word_tag, hn::InterleaveLower(half_tag, halves(a), halves(b)));
  };
  const auto upper = [&](Words a, Words b) PLAIT_LAMBDA {
    return hn::BitCast(word_tag, hn::InterleaveUpper(half_tag, halves(a), halves(b)));
  };
  const auto row_at = [&](int r) { return std::min(row + r, job.rows - 1); };
  Words sums[pairs][squares];
  const uint8_t* left[2 * pairs];
  PLAIT_UNROLL
  for (int r = 0; r < 2 * pairs; ++r) left[r] = job.left.at(row_at(r)).data;
  PLAIT_UNROLL
  for (int i = 0; i < pairs * squares; ++i) sums[i / squares][i % squares] = hn::Zero(word_tag);

  const int8_t* panel = job.panel;
  for (int64_t k = 0; k < job.depth; k += 16, panel += 2 * squares * vector_bytes) {
    Words weights[2 * squares];
    PLAIT_UNROLL
    for (int i = 0; i < 2 * squares; ++i) weights[i] = load_words(panel + i * vector_bytes, Whole());
    PLAIT_UNROLL
    for (int p = 0; p < pairs; ++p) {
      const Words a = load_words(left[2 * p] + k, Whole()), b = load_words(left[2 * p + 1] + k, Whole());
      PLAIT_UNROLL
      for (int i = 0; i < 2 * squares; ++i)
        add_byte_square(sums[p][i % squares], i < squares ? lower(a, b) : upper(a, b), weights[i]);
    }
  }
  PLAIT_UNROLL
  for (int p = 0; p < pairs; ++p) {
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Words first = sums[p][2 * v], second = sums[p][2 * v + 1];
      store_words(lower(first, second), job.out.at(row_at(2 * p), v * lanes).data, Whole());
      store_words(upper(first, second), job.out.at(row_at(2 * p + 1), v * lanes).data, Whole());
    }
  }
}
#endif

}  // namespace

template <ByteStep step>
void multiply_words(const ByteProduct& product) {
  constexpr int tile = step == ByteStep::budget ? budget_tile_rows : dot_tile_rows;
  const int64_t tiles = product.rows / tile;
  // A single tile of bytes reads its panel straight from the memory as fast.
  const bool fetches = tiles > 1 || step == ByteStep::shorts;
  Fetcher fetcher(product.prefetch, fetches ? product.prefetch_bytes : 0, tiles);
  if (tiles == 0) fetcher.advance();
  int64_t row = 0;
  for (; row + tile <= product.rows; row += tile) {
    fetcher.advance();
    constexpr int fewest = step == ByteStep::budget ? 1 : vectors;
    product.is_narrow ? multiply_tile<step, tile, fewest>(product, row)
                      : multiply_tile<step, tile>(product, row);
  }
  const int64_t rest = product.rows - row;
  if (tile > 4 && (rest & 4) != 0) multiply_tile<step, 4>(product, row);
  if ((rest & 2) != 0) multiply_tile<step, 2>(product, row + (rest & 4));
  if ((rest & 1) != 0) multiply_tile<step, 1>(product, product.rows - 1);
}

template void multiply_words<ByteStep::dot_model>(const ByteProduct&);
template void multiply_words<ByteStep::shorts>(const ByteProduct&);
#if HWY_TARGET != HWY_SCALAR
template void multiply_words<ByteStep::dot>(const ByteProduct&);
template void multiply_words<ByteStep::budget>(const ByteProduct&);
#endif

#if HWY_TARGET == HWY_NEON
void multiply_byte_squares(const ByteProduct& product) {
  Fetcher fetcher(product.prefetch, product.prefetch_bytes, ceil_div(product.rows, dot_tile_rows));
  for (int64_t row = 0; row < product.rows; row += dot_tile_rows) {
    fetcher.advance();
    product.rows - row > 2 ? multiply_squares<dot_tile_rows / 2>(product, row)
                           : multiply_squares<1>(product, row);
  }
}
#endif

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
