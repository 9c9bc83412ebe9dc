// Conversions between floats, bytes and 32-bit sums.
#include "kernels/simd/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// The byte for a value that is divided by its scale already, in the low bits. `zero` is the unsigned zero
/// point.
HWY_INLINE Words nearest_level(Vec quotient, Words zero, Words sign_bit) {
  const Vec lowest = hn::Neg(to_float(zero));
  // With the operands this way round, NaN gives the lowest.
  const Vec bounded = at_most(at_least(quotient, lowest), hn::Add(lowest, splat(255)));
  // Adding this rounds to an integer, and leaves it in the low bits.
  const Words rounded = hn::BitCast(word_tag, hn::Add(bounded, splat(0x1.8p23F)));
  return hn::Add(rounded, hn::Xor(zero, sign_bit));
}

/// Rounds quotients to bytes, for one zero point.
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(const Levels& levels)
      : zero_(levels.unsigned_zero()), sign_bit_(levels.sign_bit()) {}

  /// As after a Relu.
  bool starts_at_zero() const { return zero_ == 0 && sign_bit_ == 0; }

  /// Stores `quotient(v)` for each of 1, 2 or 4 vectors. It is `simple` if it starts at zero, and int32 holds
  /// the quotients.
  template <int vectors, bool simple = false, class Access, class Quotient>
  HWY_INLINE void store(uint8_t* to, Access access, const Quotient& quotient) const {
#if HWY_TARGET == HWY_AVX2
    if constexpr (std::is_same_v<Access, Whole>) {
      // The packing instructions saturate. NaN, like anything too negative, converts to the lowest integer.
      __m256i words[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        words[v] = _mm256_cvtps_epi32((simple ? quotient(v) : at_most(splat(256), quotient(v))).raw);
      const __m256i zero = _mm256_set1_epi16(static_cast<int16_t>(zero_));
      __m256i low = _mm256_packs_epi32(words[0], words[1 % vectors]),
              high = _mm256_packs_epi32(words[2 % vectors], words[3 % vectors]);
      if (!simple) low = _mm256_adds_epi16(low, zero), high = _mm256_adds_epi16(high, zero);
      __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high),
                                                  _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
      if (!simple) bytes = _mm256_xor_si256(bytes, _mm256_set1_epi8(static_cast<char>(sign_bit_)));
      std::memcpy(to, &bytes, vectors * lanes);
      return;
    }
#elif HWY_TARGET == HWY_AVX3
    if constexpr (std::is_same_v<Access, Whole>) {
      __m512i words[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        words[v] =
            _mm512_maskz_cvtps_epi32(0xFFFF, (simple ? quotient(v) : at_most(splat(256), quotient(v))).raw);
      const __m512i zero = _mm512_set1_epi16(static_cast<int16_t>(zero_));
      __m512i low = _mm512_packs_epi32(words[0], words[1 % vectors]),
              high = _mm512_packs_epi32(words[2 % vectors], words[3 % vectors]);
      if (!simple) low = _mm512_adds_epi16(low, zero), high = _mm512_adds_epi16(high, zero);
      __m512i bytes = _mm512_maskz_permutexvar_epi32(
          0xFFFF, _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
          _mm512_packus_epi16(low, high));
      if (!simple) bytes = _mm512_xor_si512(bytes, _mm512_set1_epi8(static_cast<char>(sign_bit_)));
      std::memcpy(to, &bytes, vectors * lanes);
      return;
    }
#endif
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v)
      store_bytes(nearest_level(quotient(v), splat_word(zero_), splat_word(sign_bit_)), to + v * lanes,
                  access);
  }

  /// Stores `quotient(index, access)` for `count` elements.
  template <class Quotient>
  HWY_INLINE void store_row(int64_t count, uint8_t* to, const Quotient& quotient) const {
    for_vector_groups(count, [&](int64_t i, auto access, auto group) PLAIT_LAMBDA {
      store<decltype(group)::value>(to + i, access,
                                    [&](int v) PLAIT_LAMBDA { return quotient(i + v * lanes, access); });
    });
  }

 private:
  int32_t zero_, sign_bit_;
};

/// For one scale and zero point.
class Dequantizer {
 public:
  HWY_INLINE explicit Dequantizer(const Levels& levels)
      : scale_(splat(levels.scale())),
        zero_(splat_word(levels.unsigned_zero())),
        sign_bit_(splat_word(levels.sign_bit())) {}

  template <class Access>
  HWY_INLINE Vec load(const uint8_t* from, Access access) const {
    return hn::Mul(to_float(hn::Sub(hn::Xor(load_bytes(from, access), sign_bit_), zero_)), scale_);
  }

 private:
  Vec scale_;
  Words zero_, sign_bit_;
};

// What is added to a vector of sums, and what the totals are multiplied by.
template <class Access>
HWY_INLINE Words shifts_at(const Rescale& job, int64_t column, Access access) {
  const Words offsets = job.offsets != nullptr ? load_words(job.offsets + column, access) : splat_word(0);
  if (job.column_sums == nullptr) return offsets;
  return hn::Sub(offsets, hn::Mul(splat_word(job.zero), load_words(job.column_sums + column, access)));
}
template <class Access>
HWY_INLINE Vec factors_at(const Rescale& job, int64_t column, Access access) {
  const Vec scales = job.scale_step != 0 ? access.load(job.scales + column) : splat(*job.scales);
  return hn::Div(hn::Mul(splat(job.scale), scales), splat(job.divisor));
}

/// Some columns of a Rescale into bytes. Their constants stay in registers while the rows pass.
template <int vectors, class Access>
HWY_INLINE void round_columns(const Rescale& job, int64_t column, Access access) {
  Words shifts[vectors];
  Vec factors[vectors];
  PLAIT_UNROLL
  for (int v = 0; v < vectors; ++v) {
    shifts[v] = shifts_at(job, column + v * lanes, access);
    factors[v] = factors_at(job, column + v * lanes, access);
  }
  const Quantizer quantizer(job.levels);
  const auto round_rows = [&](auto simple) PLAIT_LAMBDA {
    Sums sums = job.sums.at(0, column);
    Bytes out = job.bytes.at(0, column);
    for (int64_t rows = job.extent.rows; rows > 0; --rows, sums.data += sums.stride, out.data += out.stride) {
      quantizer.store<vectors, decltype(simple)::value>(out.data, access, [&](int v) PLAIT_LAMBDA {
        return hn::Mul(to_float(hn::Add(load_words(sums.data + v * lanes, access), shifts[v])), factors[v]);
      });
    }
  };
  bool is_simple =
      (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && vectors > 1 && quantizer.starts_at_zero();
  PLAIT_UNROLL
  for (const Vec factor : factors)
    is_simple = is_simple && hn::AllTrue(tag, hn::Lt(hn::Abs(factor), splat(1)));
  is_simple ? round_rows(std::true_type()) : round_rows(std::false_type());
}

void rescale_to_bytes(const Rescale& job) {
  const int64_t columns = job.extent.columns;
  int64_t column = 0;
  for (; column + 4 * lanes <= columns; column += 4 * lanes) round_columns<4>(job, column, Whole());
  for (; column + 2 * lanes <= columns; column += 2 * lanes) round_columns<2>(job, column, Whole());
  for_vectors(columns - column,
              [&](int64_t i, auto access) PLAIT_LAMBDA { round_columns<1>(job, column + i, access); });
}

/// Columns whose constants are prepared at a time.
constexpr int64_t rescale_band = 256;

void rescale_band_of(const Rescale& job, int64_t first, int64_t columns) {
  alignas(64) int32_t shifts[rescale_band];
  alignas(64) float factors[rescale_band], bias[rescale_band];
  for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
    const int64_t column = first + i;
    store_words(shifts_at(job, column, access), shifts + i, Whole());
    if (job.scales == nullptr) return;
    store(factors_at(job, column, access), factors + i);
    store(job.bias != nullptr ? access.load(job.bias + column) : splat(-0.0F), bias + i);
  });

  const Clamp clamp(job.activation);
  const bool is_scaled = job.scales != nullptr;
  for (int64_t row = 0; row < job.extent.rows; ++row) {
    const int32_t* sums = job.sums.at(row, first).data;
    const float* residual = job.residual.at(row, first).data;
    float* out = job.out.at(row, first).data;
    const auto total = [&](int64_t i, auto access) PLAIT_LAMBDA {
      return hn::Add(load_words(sums + i, access), load_words(shifts + i, Whole()));
    };
    const auto real = [&](int64_t i, auto access) PLAIT_LAMBDA {
      return hn::Add(hn::Mul(to_float(total(i, access)), load(factors + i)), load(bias + i));
    };
    if (!is_scaled) {
      for_vectors(columns, [&](int64_t i, auto access)
                               PLAIT_LAMBDA { store_words(total(i, access), out + i, access); });
    } else if (residual == nullptr) {
      for_vectors(columns, [&](int64_t i, auto access)
                               PLAIT_LAMBDA { access.store(clamp(real(i, access)), out + i); });
    } else {
      for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
        access.store(clamp(hn::Add(real(i, access), access.load(residual + i))), out + i);
      });
    }
  }
}

/// Calls `body(from, to, scales, unsigned zero points, access)` for each vector.
template <class In, class Out, class Body>
HWY_INLINE void for_levels(Extent extent, RowsOf<In> in, const Levels levels, RowsOf<Out> out,
                           const Body& body) {
  if (!levels.varies() && in.stride == extent.columns && out.stride == extent.columns)
    extent = {1, extent.rows * extent.columns};
  const Vec scale = splat(levels.scale());
  const Words zero = splat_word(levels.unsigned_zero()), sign = splat_word(levels.sign_bit());
  for (int64_t row = 0; row < extent.rows; ++row) {
    In* from = in.data + row * in.stride;
    Out* to = out.data + row * out.stride;
    if (!levels.varies()) {
      for_vectors(extent.columns,
                  [&](int64_t i, auto access) PLAIT_LAMBDA { body(from + i, to + i, scale, zero, access); });
      continue;
    }
    for_vectors(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      body(from + i, to + i, levels.scale_step != 0 ? access.load(levels.scales + i) : scale,
           levels.zero_step != 0 ? hn::Xor(load_bytes(levels.zeros + i, access), sign) : zero, access);
    });
  }
}

template <bool divides>
void quantize_rows(Extent extent, ConstRows in, const Levels& levels, Bytes out) {
  if (!levels.varies()) {
    const Quantizer quantizer(levels);
    const Vec scale = splat(levels.scale());
    if (in.stride == extent.columns && out.stride == extent.columns)
      extent = {1, extent.rows * extent.columns};
    for (int64_t row = 0; row < extent.rows; ++row) {
      const float* from = in.data + row * in.stride;
      quantizer.store_row(extent.columns, out.data + row * out.stride,
                          [&](int64_t i, auto access) PLAIT_LAMBDA {
                            return divides ? hn::Div(access.load(from + i), scale) : access.load(from + i);
                          });
    }
    return;
  }
  const Words sign = splat_word(levels.sign_bit());
  for_levels(extent, in, levels, out,
             [&](const float* from, uint8_t* to, Vec scale, Words zero, auto access) PLAIT_LAMBDA {
               const Vec quotient = divides ? hn::Div(access.load(from), scale) : access.load(from);
               store_bytes(nearest_level(quotient, zero, sign), to, access);
             });
}

}  // namespace

void rescale(const Rescale& job) {
  if (job.bytes.data != nullptr) return rescale_to_bytes(job);
  for (int64_t first = 0; first < job.extent.columns; first += rescale_band)
    rescale_band_of(job, first, std::min(rescale_band, job.extent.columns - first));
}

void add_whole(Extent extent, ConstRows in, bool accumulate, Sums out) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.at(row).data;
    int32_t* to = out.at(row).data;
    for_vectors(extent.columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Words value = hn::BitCast(word_tag, hn::ConvertTo(signed_tag, access.load(from + i)));
      store_words(accumulate ? hn::Add(load_words(to + i, access), value) : value, to + i, access);
    });
  }
}

void quantize(Extent extent, ConstRows in, const Levels& levels, Bytes out) {
  (levels.scales != nullptr ? quantize_rows<true> : quantize_rows<false>)(extent, in, levels, out);
}

void dequantize(Extent extent, ConstBytes in, const Levels& levels, Rows out) {
  const Words sign = splat_word(levels.sign_bit());
  for_levels(extent, in, levels, out,
             [&](const uint8_t* from, float* to, Vec scale, Words zero, auto access) PLAIT_LAMBDA {
               access.store(hn::Mul(to_float(hn::Sub(hn::Xor(load_bytes(from, access), sign), zero)), scale),
                            to);
             });
}

Range range(int64_t count, const float* in) {
  Vec lows[4] = {zero(), zero(), zero(), zero()}, highs[4] = {zero(), zero(), zero(), zero()};
  for_vector_groups(count, [&](int64_t i, auto access, auto group) PLAIT_LAMBDA {
    constexpr int vectors = decltype(group)::value;
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      // With the operands this way round, NaN is passed over.
      const Vec x = access.load(in + i + v * lanes);
      lows[v] = at_most(x, lows[v]);
      highs[v] = at_least(x, highs[v]);
    }
  });
  return {
      hn::GetLane(hn::MinOfLanes(tag, hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3])))),
      hn::GetLane(hn::MaxOfLanes(tag, hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3]))))};
}

void add_bytes(const ByteSum& job) {
  Extent extent = job.extent;
  const ConstBytes a = job.a, b = job.b;
  const Bytes out = job.out;
  if (a.stride == extent.columns && b.stride == extent.columns && out.stride == extent.columns)
    extent = {1, extent.rows * extent.columns};
  const Dequantizer first(job.a_levels), second(job.b_levels);
  const Quantizer quantizer(job.out_levels);
  const Vec scale = splat(job.out_levels.scale());
  const Clamp clamp(job.activation);
  const auto add_rows = [&](const auto& activate) PLAIT_LAMBDA {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const uint8_t *from_a = a.data + row * a.stride, *from_b = b.data + row * b.stride;
      quantizer.store_row(
          extent.columns, out.data + row * out.stride, [&](int64_t i, auto access) PLAIT_LAMBDA {
            return hn::Div(activate(hn::Add(first.load(from_a + i, access), second.load(from_b + i, access))),
                           scale);
          });
    }
  };
  job.activation ? add_rows(clamp) : add_rows([](Vec x) PLAIT_LAMBDA { return x; });
}

void keep_greater(Extent extent, ConstBytes in, bool is_signed, Bytes out) {
  const uint8_t sign_bit = Levels{is_signed}.sign_bit();
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* from = in.at(row).data;
    uint8_t* to = out.at(row).data;
    for_bytes(extent.columns, [&](int64_t i, auto kind) PLAIT_LAMBDA {
      const auto sign = hn::Set(kind, sign_bit);
      const auto greater =
          hn::Max(hn::Xor(hn::LoadU(kind, from + i), sign), hn::Xor(hn::LoadU(kind, to + i), sign));
      hn::StoreU(hn::Xor(greater, sign), kind, to + i);
    });
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
