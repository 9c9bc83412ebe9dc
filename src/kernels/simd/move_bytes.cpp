// Bytes that are copied, transposed, widened or looked up.
#include "kernels/simd/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// Calls `body(tag, width)` with the widest vector of at most `most` bytes that fits in `count`.
template <size_t most, class Body>
HWY_INLINE void with_widest(int64_t count, const Body& body) {
  constexpr hn::CappedTag<uint8_t, most> d;
  constexpr size_t width = hn::MaxLanes(d);
  if constexpr (width > 1) {
    if (count < static_cast<int64_t>(width)) return with_widest<width / 2>(count, body);
  }
  body(d, static_cast<int64_t>(width));
}

/// Calls `body(index)` for steps of `width` that cover `count`, which is no less. The last may overlap the
/// one before.
template <class Body>
HWY_INLINE void for_steps(int64_t count, int64_t width, const Body& body) {
  for (int64_t i = 0; i < count - width; i += width) body(i);
  body(count - width);
}

#if HWY_TARGET != HWY_SCALAR

constexpr int64_t block = 16;

template <class D>
HWY_INLINE void store_blocks(hn::Vec<D> bytes, D d, uint8_t* to, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == block) {
    hn::StoreU(bytes, d, to);
  } else {
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, bytes), half, to, stride);
    store_blocks(hn::UpperHalf(half, bytes), half, to + hn::MaxLanes(half) / block * stride, stride);
  }
}

/// 16 rows of a vector each. Interleaving each row with the one half way down, four times over, transposes
/// them.
template <class D>
HWY_INLINE void transpose_block(D d, ConstBytes in, Bytes out) {
  hn::Vec<D> rows[2][block];
  PLAIT_UNROLL
  for (int r = 0; r < block; ++r) rows[0][r] = hn::LoadU(d, in.data + r * in.stride);
  PLAIT_UNROLL
  for (int round = 0; round < 4; ++round) {
    const auto& from = rows[round % 2];
    PLAIT_UNROLL
    for (int r = 0; r < block / 2; ++r) {
      rows[1 - round % 2][2 * r] = hn::InterleaveLower(d, from[r], from[r + block / 2]);
      rows[1 - round % 2][2 * r + 1] = hn::InterleaveUpper(d, from[r], from[r + block / 2]);
    }
  }
  PLAIT_UNROLL
  for (int r = 0; r < block; ++r) store_blocks(rows[0][r], d, out.data + r * out.stride, block * out.stride);
}

template <class D>
void transpose_blocks(D d, Extent extent, ConstBytes in, Bytes out) {
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(D()));
  for (int64_t i = 0; i < extent.columns; i += width) {
    for (int64_t j = 0; j < extent.rows; j += block) {
      const int64_t column = std::min(i, extent.columns - width), row = std::min(j, extent.rows - block);
      transpose_block(d, {in.data + row * in.stride + column, in.stride},
                      {out.data + column * out.stride + row, out.stride});
    }
  }
}

#endif

class Table {
 public:
  explicit Table(const ByteTable& table) : table_(table) {
#if HWY_TARGET == HWY_AVX2
    const hn::Full128<uint8_t> d;
    for (int i = 0; i < 16; ++i) {
      const auto before = i % 8 > 0 ? hn::LoadU(d, &table[16 * i - 16]) : hn::Zero(d);
      hn::StoreU(hn::Xor(hn::LoadU(d, &table[16 * i]), before), d, &changes_[16 * i]);
    }
#endif
  }

  template <class D>
  HWY_INLINE void look_up(D d, const uint8_t* from, uint8_t* to) const {
    if constexpr (hn::MaxLanes(D()) == 1) {
      *to = table_[*from];
    } else {
      const auto x = hn::LoadU(d, from);
#if HWY_TARGET == HWY_NEON
      uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table_.data()), x.raw);
      PLAIT_UNROLL
      for (int first = 64; first < 256; first += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(&table_[first]), vsubq_u8(x.raw, vdupq_n_u8(first)));
      vst1q_u8(to, found);
#elif HWY_TARGET == HWY_AVX3
      __m512i wide = _mm512_setzero_si512();
      std::memcpy(&wide, &x.raw, hn::MaxLanes(d));
      // Each 16-bit lane looks up its two bytes in turn.
      const __m512i low = entries(wide), high = entries(_mm512_srli_epi16(wide, 8));
      const __m512i found = _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, low, _mm512_slli_epi16(high, 8));
      std::memcpy(to, &found, hn::MaxLanes(d));
#elif HWY_TARGET != HWY_SCALAR
      // A shuffle picks one of 16 entries, or gives 0 for a negative index. Each half of the table has 8
      // groups of 16, and an index that falls by 16 for each picks from all up to its own, whose changes add
      // up to its entry.
      const hn::RebindToSigned<D> s;
      auto low = hn::BitCast(s, x), high = hn::Xor(low, hn::Set(s, -128)), found = hn::Zero(s);
      PLAIT_UNROLL
      for (int i = 0; i < 8; ++i) {
        const auto group = [&](int index) PLAIT_LAMBDA {
          return hn::BitCast(s, hn::LoadDup128(d, &changes_[16 * index]));
        };
        found = hn::Xor(found, hn::Xor(hn::TableLookupBytesOr0(group(i), low),
                                       hn::TableLookupBytesOr0(group(8 + i), high)));
        low = hn::SaturatedSub(low, hn::Set(s, 16));
        high = hn::SaturatedSub(high, hn::Set(s, 16));
      }
      hn::StoreU(hn::BitCast(d, found), d, to);
#endif
    }
  }

 private:
#if HWY_TARGET == HWY_AVX3
  /// The entry for the low byte of each 16-bit lane, in its low byte. A permutation picks one of 64 pairs of
  /// entries.
  HWY_INLINE __m512i entries(__m512i indices) const {
    const auto pairs = [&](int first) PLAIT_LAMBDA {
      return _mm512_permutex2var_epi16(_mm512_loadu_si512(&table_[first]), _mm512_srli_epi16(indices, 1),
                                       _mm512_loadu_si512(&table_[first + 64]));
    };
    const auto have = [&](int16_t bit)
                          PLAIT_LAMBDA { return _mm512_test_epi16_mask(indices, _mm512_set1_epi16(bit)); };
    const __m512i pair = _mm512_mask_blend_epi16(have(128), pairs(0), pairs(128));
    return _mm512_mask_srli_epi16(pair, have(1), pair, 8);
  }
#endif

  const ByteTable& table_;
  [[maybe_unused]] alignas(64) ByteTable changes_;  // each entry xor the one 16 before it in its half
};

}  // namespace

void look_up(Extent extent, ConstBytes in, const ByteTable& table, Bytes out) {
  if (in.stride == extent.columns && out.stride == extent.columns) extent = {1, extent.rows * extent.columns};
  const Table prepared(table);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* from = in.data + row * in.stride;
    uint8_t* to = out.data + row * out.stride;
    for_bytes(extent.columns, [&](int64_t i, auto d) PLAIT_LAMBDA { prepared.look_up(d, from + i, to + i); });
  }
}

void copy_bytes(Extent extent, ConstBytes in, uint8_t flip, Bytes out) {
  if (extent.columns == 0) return;
  with_widest<64>(extent.columns, [&](auto d, int64_t width) PLAIT_LAMBDA {
    const auto flipped = hn::Set(d, flip);
    for (int64_t row = 0; row < extent.rows; ++row) {
      const uint8_t* from = in.data + row * in.stride;
      uint8_t* to = out.data + row * out.stride;
      for_steps(extent.columns, width, [&](int64_t i) PLAIT_LAMBDA {
        hn::StoreU(hn::Xor(hn::LoadU(d, from + i), flipped), d, to + i);
      });
    }
  });
}

void widen_bytes(Extent extent, ConstBytes in, RowsOf<int16_t> out) {
  with_widest<2 * lanes>(extent.columns, [&](auto d, int64_t width) PLAIT_LAMBDA {
    const hn::Rebind<int16_t, decltype(d)> wide;
    for (int64_t row = 0; row < extent.rows; ++row) {
      const uint8_t* from = in.data + row * in.stride;
      int16_t* to = out.data + row * out.stride;
      for_steps(extent.columns, width, [&](int64_t i) PLAIT_LAMBDA {
        hn::StoreU(hn::PromoteTo(wide, hn::LoadU(d, from + i)), wide, to + i);
      });
    }
  });
}

void transpose_bytes(Extent extent, ConstBytes in, Bytes out) {
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t width = 4 * lanes;
  if (extent.rows >= block && extent.columns >= block) {
    if (extent.columns >= width) return transpose_blocks(d, extent, in, out);
    return transpose_blocks(hn::Full128<uint8_t>(), extent, in, out);
  }
  // An image's few planes, or the depths that share a lane of packed weights.
  if (extent.rows >= 2 && extent.rows <= 4 && out.stride == extent.rows && extent.columns >= block) {
    const hn::Full128<uint8_t> few;
    return for_steps(extent.columns, block, [&](int64_t i) PLAIT_LAMBDA {
      const auto row = [&](int64_t index)
                           PLAIT_LAMBDA { return hn::LoadU(few, in.data + index * in.stride + i); };
      if (extent.rows == 2) return hn::StoreInterleaved2(row(0), row(1), few, out.data + 2 * i);
      if (extent.rows == 3) return hn::StoreInterleaved3(row(0), row(1), row(2), few, out.data + 3 * i);
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), few, out.data + 4 * i);
    });
  }
#endif
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; ++column)
      out.data[column * out.stride + row] = in.data[row * in.stride + column];
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
