// Transposition of four-byte elements, in blocks of 4x4.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t block = 4;

HWY_INLINE void transpose_elements(Extent extent, ConstRows in, Rows out) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; ++column) {
      const void* const unaligned = in.data + row * in.stride + column;
      std::memcpy(out.data + column * out.stride + row, unaligned, sizeof(float));
    }
  }
}

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void transpose_block(ConstRows in, Rows out) { transpose_elements({block, block}, in, out); }
#else
HWY_INLINE void transpose_block(ConstRows in, Rows out) {
  const hn::Full128<float> four;
  const auto row = [&](int64_t index) PLAIT_LAMBDA { return hn::LoadU(four, in.data + index * in.stride); };
  const auto even_low = hn::InterleaveLower(four, row(0), row(2));
  const auto even_high = hn::InterleaveUpper(four, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(four, row(1), row(3));
  const auto odd_high = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, out.data);
  hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, out.data + out.stride);
  hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, out.data + 2 * out.stride);
  hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, out.data + 3 * out.stride);
}
#endif

/// A channel shuffle is the transpose of a few long rows, too few for a block.
template <int rows>
HWY_INLINE void interleave(int64_t columns, ConstRows in, float* out) {
  const int64_t whole = columns / lanes * lanes;
  const auto move = [&](int64_t column) PLAIT_LAMBDA {
    const auto row = [&](int64_t index) PLAIT_LAMBDA { return load(in.at(index, column).data); };
    if constexpr (rows == 2) {
      hn::StoreInterleaved2(row(0), row(1), tag, out + rows * column);
    } else {
      hn::StoreInterleaved3(row(0), row(1), row(2), tag, out + rows * column);
    }
  };
  for (int64_t column = 0; column < whole; column += lanes) move(column);
  if (whole < columns) move(columns - lanes);
}

/// The reverse, as from RGB pixels to planes.
template <int columns>
HWY_INLINE void deinterleave(int64_t rows, const float* in, Rows out) {
  const auto move = [&](int64_t row) PLAIT_LAMBDA {
    Vec planes[3];
    if constexpr (columns == 2) {
      hn::LoadInterleaved2(tag, in + columns * row, planes[0], planes[1]);
    } else {
      hn::LoadInterleaved3(tag, in + columns * row, planes[0], planes[1], planes[2]);
    }
    PLAIT_UNROLL
    for (int column = 0; column < columns; ++column) store(planes[column], out.at(column, row).data);
  };
  for (int64_t row = 0; row < rows; row += lanes) move(std::min(row, rows - lanes));
}

template <bool fetches_ahead>
void transpose_in_bands(Extent extent, ConstRows in, Rows out) {
  if (lanes > 1 && extent.rows >= lanes && in.stride == extent.columns) {
    if (extent.columns == 2) return deinterleave<2>(extent.rows, in.data, out);
    if (extent.columns == 3) return deinterleave<3>(extent.rows, in.data, out);
  }
  if (lanes > 1 && extent.columns >= lanes && out.stride == extent.rows) {
    if (extent.rows == 2) return interleave<2>(extent.columns, in, out.data);
    if (extent.rows == 3) return interleave<3>(extent.columns, in, out.data);
  }
  // A band of 16 rows fills whole cache lines of the output.
  constexpr int64_t band = 16;
  // A dense side goes on below this part, and the other one beside it.
  const int64_t in_ahead = in.stride == extent.columns ? extent.rows * in.stride : extent.columns,
                out_ahead = out.stride == extent.rows ? extent.columns * out.stride : extent.rows;
  const int64_t rows = extent.rows / block * block;
  const int64_t columns = extent.columns / block * block;
  for (int64_t top = 0; top < rows; top += band) {
    const int64_t bottom = std::min(rows, top + band);
    for (int64_t column = 0; column < columns; column += block) {
      for (int64_t i = 0; fetches_ahead && i < block; ++i) {
        __builtin_prefetch(in.data + (top + column % band + i) * in.stride + column + in_ahead, 0, 2);
        __builtin_prefetch(out.data + (column + i) * out.stride + top + out_ahead, 0, 2);
      }
      for (int64_t row = top; row < bottom; row += block) {
        transpose_block({in.data + row * in.stride + column, in.stride},
                        {out.data + column * out.stride + row, out.stride});
      }
    }
  }
  if (columns < extent.columns)
    transpose_elements({rows, extent.columns - columns}, in.at(0, columns), out.at(columns));
  if (rows < extent.rows)
    transpose_elements({extent.rows - rows, extent.columns}, in.at(rows), out.at(0, rows));
}

}  // namespace

void transpose(Extent extent, ConstRows in, Rows out) { transpose_in_bands<false>(extent, in, out); }
void transpose_part(Extent extent, ConstRows in, Rows out) { transpose_in_bands<true>(extent, in, out); }

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
