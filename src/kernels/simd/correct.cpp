// What a product of bytes adds to its micro-kernel's sums, where the packed weights are not the true ones.
#include "kernels/isa/dot.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

#if HWY_TARGET != HWY_SCALAR
namespace {

// Shuffles stay within blocks of 16 bytes, of which a vector has this many.
constexpr int64_t blocks = lanes / 4;
constexpr int64_t vector_rows = 4 * lanes, most_rows = Corrections::most_rows;

/// A block from each of several places.
template <class D>
HWY_INLINE auto load_blocks(D d, const uint32_t* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Interleaves elements of type T: those of the lower halves of each block, then those of the upper.
template <class T>
HWY_INLINE void interleave(Words a, Words b, Words& lower, Words& upper) {
  const hn::Repartition<T, Tag> d;
  lower = hn::BitCast(word_tag, hn::InterleaveLower(d, hn::BitCast(d, a), hn::BitCast(d, b)));
  upper = hn::BitCast(word_tag, hn::InterleaveUpper(d, hn::BitCast(d, a), hn::BitCast(d, b)));
}

/// Transposes four vectors by elements of type T, so that each result has a quarter of each block of all
/// four.
template <class T, class Twice>
HWY_INLINE void interleave_four(Words (&vectors)[4]) {
  Words low[2], high[2];
  interleave<T>(vectors[0], vectors[1], low[0], high[0]);
  interleave<T>(vectors[2], vectors[3], low[1], high[1]);
  interleave<Twice>(low[0], low[1], vectors[0], vectors[1]);
  interleave<Twice>(high[0], high[1], vectors[2], vectors[3]);
}

/// One column's sums for `passes` vectors of rows. Block b of vector 4p + q gets the rows from
/// p * vector_rows + 16b + 4q on.
template <int passes>
HWY_INLINE void sum_column(const uint8_t* left, const Correction* next, const Correction* end,
                           uint32_t* out) {
  Words sums[passes][4];
  PLAIT_UNROLL
  for (int i = 0; i < 4 * passes; ++i) sums[i / 4][i % 4] = hn::Zero(word_tag);
  for (; next != end; ++next) {
    const Words amounts = splat_four(next->amounts);
    PLAIT_UNROLL
    for (int p = 0; p < passes; ++p) {
      Words x[4];
      PLAIT_UNROLL
      for (int i = 0; i < 4; ++i)
        x[i] = load_words(left + next->depths[i] * most_rows + p * vector_rows, Whole());
      interleave_four<uint8_t, uint16_t>(x);
      PLAIT_UNROLL
      for (int q = 0; q < 4; ++q) add_halves(sums[p][q], multiply_neighbours(x[q], amounts));
    }
  }
  PLAIT_UNROLL
  for (int i = 0; i < 4 * passes; ++i) store_words(sums[i / 4][i % 4], out + i * lanes, Whole());
}

template <int passes>
void correct_rows(const Corrections& job) {
  const auto [extent, left, all, starts, sums] = job;
  alignas(64) uint32_t by_column[lanes][most_rows];
  for (int64_t first = 0; first < extent.columns; first += lanes) {
    const auto start_of = [&, columns = extent.columns, list = all, at = starts](int64_t i) {
      return list + at[std::min(first + i, columns)];
    };
    if (start_of(0) == start_of(lanes)) continue;
    for (int64_t i = 0; i < lanes; ++i) sum_column<passes>(left, start_of(i), start_of(i + 1), by_column[i]);
    for (uint64_t row = 0; row < static_cast<uint64_t>(extent.rows); row += 4) {
      const uint64_t within = row % vector_rows,
                     position = row - within + (within % 16 / 4 * blocks + within / 16) * 4;
      Words four[4];
      PLAIT_UNROLL
      for (int i = 0; i < 4; ++i) four[i] = load_blocks(word_tag, &by_column[i][position], 4 * most_rows);
      interleave_four<uint32_t, uint64_t>(four);
      PLAIT_UNROLL
      for (int i = 0; i < 4; ++i) {
        int32_t* const to = sums.data + (row + i) * sums.stride + first;
        store_words(hn::Add(load_words(to, Whole()), four[i]), to, Whole());
      }
    }
  }
}

}  // namespace

void correct(const Corrections& job) {
  constexpr int all = most_rows / vector_rows, half = std::max(all / 2, 1);
  job.extent.rows > half* vector_rows ? correct_rows<all>(job) : correct_rows<half>(job);
}
#endif

void sum_bytes(Extent extent, ConstBytes in, int32_t* row_sums) {
  const Words low_bytes = splat_word(0x00FF00FF), ones = splat_word(0x10001);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* from = in.at(row).data;
    Words sums = splat_word(0);
    int64_t i = 0;
    for (; i + 4 * lanes <= extent.columns; i += 4 * lanes) {
      const Words x = lanes > 1 ? load_words(from + i, Whole()) : splat_four(from + i);
      const Words pairs = hn::Add(hn::And(x, low_bytes), hn::And(hn::ShiftRight<8>(x), low_bytes));
      sums = hn::Add(sums, multiply_shorts(pairs, ones));
    }
    uint32_t sum = hn::GetLane(hn::SumOfLanes(word_tag, sums));
    for (; i < extent.columns; ++i) sum += from[i];
    row_sums[row] = static_cast<int32_t>(sum);
  }
}

void add_outer_product(Extent extent, const int32_t* by_row, const int32_t* by_column, Sums sums) {
  for_vectors(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
    const Words factors = load_words(by_column + i, access);
    for (int64_t row = 0; row < extent.rows; ++row) {
      int32_t* const to = sums.data + row * sums.stride + i;
      store_words(hn::Add(load_words(to, access), hn::Mul(factors, splat_word(by_row[row]))), to, access);
    }
  });
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
