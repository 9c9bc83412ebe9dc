// Exact products of one or two rows by block-quantised weights, which become floats in registers. The weights
// and the order of the sums are those of dequantize_blocks and the float32 kernel, so the bits are too.
#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// Two panels have enough sums to hide the latency of a multiply-add.
constexpr int vectors = 2 * block_panel_vectors;

/// Adds the depths of one word of each column. A field is not shifted down: the multiply-add that subtracts
/// its zero point scales it exactly.
template <int bits, int rows>
HWY_INLINE void add_word(Vec (&sums)[rows][vectors], const float* const (&left)[rows], int64_t k,
                         const uint32_t* const (&words)[2], int64_t word, const float* scales,
                         const float* zeros) {
  PLAIT_UNROLL
  for (int field = 0; field < 32 / bits; ++field) {
    // The top field would reach the sign.
    const bool is_top = (field + 1) * bits == 32;
    const int position = is_top ? 0 : field * bits;
    const Words mask = hn::Set(word_tag, ((1U << bits) - 1) << position);
    const Vec unit = splat(1.0F / static_cast<float>(1 << position));
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Words fields = load_words(words[v / 2] + word * block_panel_width + v % 2 * lanes, Whole());
      const Vec steps =
          hn::MulSub(to_float(is_top ? hn::ShiftRight<32 - bits>(fields) : hn::And(fields, mask)), unit,
                     load(zeros + v * lanes));
      const Vec weights = hn::Mul(steps, load(scales + v * lanes));
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) accumulate(sums[r][v], splat(left[r][k + field]), weights);
    }
  }
}

template <int bits, int rows>
void multiply_panel_pair(const PanelProduct& job, const BlockLayout& layout, int64_t done, int64_t column) {
  Vec sums[rows][vectors];
  const float* left[rows];
  PLAIT_UNROLL
  for (int i = 0; i < rows * vectors; ++i) {
    const int64_t r = i / vectors, at = column + i % vectors * lanes;
    left[r] = job.left.rows.at(r).data;
    sums[r][i % vectors] = job.accumulate        ? load(job.out.at(r, at).data)
                           : job.bias != nullptr ? load(job.bias + at)
                                                 : zero();
  }
  const std::byte* panel = static_cast<const std::byte*>(job.panel) + layout.panel_bytes(column);
  for (int64_t k = 0, index = done / layout.block; k < job.depth; ++index) {
    const PanelBlock blocks[] = {{layout, panel + index * layout.column_bytes() * block_panel_width},
                                 {layout, blocks[0].start + layout.panel_bytes(block_panel_width)}};
    float scales[vectors * lanes], zeros[vectors * lanes];
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      store(blocks[v / 2].scales(v % 2), scales + v * lanes);
      store(blocks[v / 2].zeros(v % 2), zeros + v * lanes);
    }
    const uint32_t* const words[] = {blocks[0].words(), blocks[1].words()};
    for (int64_t word = (done + k - index * layout.block) * bits / 32; word < layout.words() && k < job.depth;
         ++word, k += 32 / bits) {
      for (const uint32_t* own : words)
        __builtin_prefetch(own + word * block_panel_width + layout.panel_bytes(2 * block_panel_width) / 4, 0,
                           2);
      add_word<bits>(sums, left, k, words, word, scales, zeros);
    }
  }
  const Clamp clamp(job.activation);
  PLAIT_UNROLL
  for (int i = 0; i < rows * vectors; ++i) {
    const int64_t r = i / vectors, at = column + i % vectors * lanes;
    Vec sum = sums[r][i % vectors];
    if (job.residual.data != nullptr) sum = hn::Add(sum, load(job.residual.at(r, at).data));
    store(clamp(sum), job.out.at(r, at).data);
  }
}

template <int bits>
constexpr auto pair_kernel(int64_t rows) {
  return rows == 1 ? multiply_panel_pair<bits, 1> : multiply_panel_pair<bits, 2>;
}

}  // namespace

void multiply_thin_blocks(const PanelProduct& product, const BlockLayout& layout, int64_t done) {
  static_assert(thin_rows == 2);
  const int64_t rows = product.extent.rows;
  const auto multiply_pair = layout.bits == 4   ? pair_kernel<4>(rows)
                             : layout.bits == 2 ? pair_kernel<2>(rows)
                                                : pair_kernel<8>(rows);
  for (int64_t column = 0; column < product.extent.columns; column += vectors * lanes)
    multiply_pair(product, layout, done, column);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
