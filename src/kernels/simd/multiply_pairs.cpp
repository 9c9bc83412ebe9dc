// The micro-kernel on single bfloat16 pieces, for processors with a dot product of pairs and no tiles.
#include "kernels/isa/dot.hpp"
#include "kernels/product/fetcher.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t side = PieceBlock::side, line = PieceBlock::line;
/// 16 sums hide the instruction's latency, and leave room in 32 registers for its factors.
constexpr int vectors = lanes == 4 ? 4 : 2, tile_rows = 16 / vectors;

template <int rows, bool is_model>
HWY_INLINE void multiply_tile(const PieceProduct& job, int64_t row, int64_t column) {
  const PiecePair* left = job.left + row / side * job.blocks * PieceBlock::words + row % side * line;
  const PiecePair* right = job.right + column / line * line * line + column % line;
  Vec sums[rows][vectors];
  PLAIT_UNROLL
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = zero();
  for (int64_t block = 0; block < job.blocks;
       ++block, left += PieceBlock::words, right += PieceBlock::words) {
    for (int64_t pair = 0; pair < line; ++pair) {
      Words weights[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        weights[v] = load_words(right + (v * lanes / line * line + pair) * line + v * lanes % line, Whole());
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Words x = hn::Set(word_tag, left[r * line + pair]);
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v) add_pair_dot<is_model>(sums[r][v], x, weights[v]);
      }
    }
  }
  PLAIT_UNROLL
  for (int i = 0; i < rows * vectors; ++i)
    store(sums[i / vectors][i % vectors],
          job.sums + (row + i / vectors) * side + column + i % vectors * lanes);
}

}  // namespace

template <bool is_model>
void multiply_pairs(const PieceProduct& product) {
  Fetcher fetcher(product.prefetch, product.prefetch_bytes, ceil_div(product.rows, tile_rows));
  for (int64_t row = 0; row < product.rows; row += tile_rows) {
    fetcher.advance();
    // The rows past the last are in the block too, and their sums are not read.
    for (int64_t column = 0; column < side; column += vectors * lanes) {
      product.rows - row > 2 ? multiply_tile<tile_rows, is_model>(product, row, column)
                             : multiply_tile<2, is_model>(product, row, column);
    }
  }
}

template void multiply_pairs<true>(const PieceProduct&);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
template void multiply_pairs<false>(const PieceProduct&);
#endif

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
