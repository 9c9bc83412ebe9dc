// Exact products of a few rows by block-quantised weights, which become floats in registers. The weights
// and the order of the sums are those of dequantize_blocks and the float32 kernel, so the bits are too.
#include "kernels/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// One or two rows take two panels, so that they have enough sums to hide the latency of a multiply-add.
template <int rows>
constexpr int panels_for = rows <= 2 ? 2 : 1;

template <int bits, class Make>
constexpr auto for_fields(Make make) {
  std::array<decltype(make(0)), 32 / bits> table{};
  for (int field = 0; field < 32 / bits; ++field) table[field] = make(field * bits);
  return table;
}

/// As `conceal`, but it also stays where it stands.
template <class T>
HWY_INLINE void conceal_here(T& value) {
  asm volatile("" : "+r"(value));
}

/// Adds the depths of one word of each column. A field is not shifted down: the multiply-add that subtracts
/// its zero point scales it exactly.
template <int bits, int rows, int vectors>
HWY_INLINE void add_word(Vec (&sums)[rows][vectors], ConstRows left, const uint32_t* words,
                         int64_t panel_words, const Vec (&scales)[vectors], const float* zeros) {
  PLAIT_UNROLL
  for (int field = 0; field < 32 / bits; ++field) {
    // The top field would reach the sign.
    const bool is_top = (field + 1) * bits == 32;
    const int position = is_top ? 0 : field * bits;
    static constexpr auto masks = for_fields<bits>([](int shift) { return ((1U << bits) - 1) << shift; });
    static constexpr auto units =
        for_fields<bits>([](int shift) { return 1.0F / static_cast<float>(1U << shift); });
    const uint32_t* mask = masks.data() + position / bits;
    const float* unit = units.data() + position / bits;
    // Otherwise g++ keeps every constant and every word in a register, and spills the sums.
    conceal_here(mask), conceal_here(unit), conceal_here(words), conceal_here(zeros);
    Vec weights[vectors];
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Words fields = load_words(words + v / 2 * panel_words + v % 2 * lanes, Whole());
      const Vec whole =
          to_float(is_top ? hn::ShiftRight<32 - bits>(fields) : hn::And(fields, hn::Set(word_tag, *mask)));
      weights[v] = hn::Mul(hn::MulSub(whole, splat(*unit), load(zeros + v * lanes)), scales[v]);
    }
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i)
      accumulate_copy(sums[i / vectors][i % vectors], splat(left.data[i / vectors * left.stride + field]),
                      weights[i % vectors]);
  }
}

template <int bits, int rows>
void multiply_panels(const PanelProduct& job, const BlockLayout& layout, int64_t done) {
  constexpr int vectors = panels_for<rows> * block_panel_vectors;
  const int64_t panel_bytes = layout.panel_bytes(block_panel_width),
                block_bytes = layout.column_bytes() * block_panel_width, words = layout.words();
  for (int64_t column = 0; column < job.extent.columns; column += vectors * lanes) {
    Vec sums[rows][vectors];
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i) {
      const int64_t r = i / vectors, at = column + i % vectors * lanes;
      sums[r][i % vectors] = job.accumulate        ? load(job.out.at(r, at).data)
                             : job.bias != nullptr ? load(job.bias + at)
                                                   : zero();
    }
    const std::byte* start = static_cast<const std::byte*>(job.panel) + layout.panel_bytes(column) +
                             done / layout.block * block_bytes;
    for (int64_t k = 0, word = done % layout.block * bits / 32; k < job.depth;
         start += block_bytes, word = 0) {
      Vec scales[vectors];
      float zeros[vectors * lanes];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const PanelBlock block{layout, start + v / 2 * panel_bytes};
        scales[v] = block.scales(v % 2);
        store(block.zeros(v % 2), zeros + v * lanes);
      }
      for (const uint32_t* first = PanelBlock{layout, start}.words(); word < words && k < job.depth;
           ++word, k += 32 / bits) {
        const uint32_t* own = first + word * block_panel_width;
        PLAIT_UNROLL
        for (int panel = 0; panel < panels_for<rows>; ++panel)
          __builtin_prefetch(own + (panels_for<rows> + panel) * panel_bytes / 4, 0, 2);
        add_word<bits>(sums, {job.left.rows.data + k, job.left.rows.stride}, own, panel_bytes / 4, scales,
                       zeros);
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
}

template <int bits, int rows = narrow_thin_rows>
void multiply_thin_rows(const PanelProduct& job, const BlockLayout& layout, int64_t done) {
  if constexpr (rows > 1) {
    if (job.extent.rows < rows) return multiply_thin_rows<bits, rows - 1>(job, layout, done);
  }
  multiply_panels<bits, rows>(job, layout, done);
}

}  // namespace

void multiply_thin_blocks(const PanelProduct& product, const BlockLayout& layout, int64_t done) {
  (layout.bits == 4   ? multiply_thin_rows<4>
   : layout.bits == 2 ? multiply_thin_rows<2>
                      : multiply_thin_rows<8>)(product, layout, done);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
