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

/// Columns whose constants are prepared at a time.
constexpr int64_t rescale_band = 256;

void rescale_band_of(const Rescale& job, int64_t first, int64_t columns) {
  alignas(64) int32_t shifts[rescale_band];
  alignas(64) float factors[rescale_band], bias[rescale_band];
  for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
    const int64_t column = first + i;
    Words shift = job.offsets != nullptr ? load_words(job.offsets + column, access) : splat_word(0);
    if (job.column_sums != nullptr)
      shift = hn::Sub(shift, hn::Mul(splat_word(job.zero), load_words(job.column_sums + column, access)));
    store_words(shift, shifts + i, Whole());
    if (job.scales == nullptr) return;
    const Vec scales = job.scale_step != 0 ? access.load(job.scales + column) : splat(*job.scales);
    store(hn::Div(hn::Mul(splat(job.scale), scales), splat(job.divisor)), factors + i);
    store(job.bias != nullptr ? access.load(job.bias + column) : splat(-0.0F), bias + i);
  });

  const Clamp clamp(job.activation);
  const bool is_scaled = job.scales != nullptr;
  const Words zero = splat_word(job.levels.unsigned_zero()), sign = splat_word(job.levels.sign_bit());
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
    } else if (uint8_t* bytes = job.bytes.at(row, first).data) {
      for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
        store_bytes(nearest_level(hn::Mul(to_float(total(i, access)), load(factors + i)), zero, sign),
                    bytes + i, access);
      });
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
  const Words sign = splat_word(levels.sign_bit());
  for_levels(extent, in, levels, out,
             [&](const float* from, uint8_t* to, Vec scale, Words zero, auto access) PLAIT_LAMBDA {
               const Vec quotient = divides ? hn::Div(access.load(from), scale) : access.load(from);
               store_bytes(nearest_level(quotient, zero, sign), to, access);
             });
}

/// Calls `body(index, tag)` over `count` bytes: by whole vectors, then by 16 at most, then singly.
template <class Body>
HWY_INLINE void for_bytes(int64_t count, const Body& body) {
  int64_t index = 0;
  const auto pass = [&](auto bytes) PLAIT_LAMBDA {
    const auto width = static_cast<int64_t>(hn::MaxLanes(bytes));
    for (; index + width <= count; index += width) body(index, bytes);
  };
  pass(hn::ScalableTag<uint8_t>());
  pass(hn::CappedTag<uint8_t, 16>());
  pass(hn::CappedTag<uint8_t, 1>());
}

}  // namespace

void rescale(const Rescale& job) {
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

void flip_signs(int64_t count, uint8_t* bytes) {
  for_bytes(count, [&](int64_t i, auto kind) PLAIT_LAMBDA {
    hn::StoreU(hn::Xor(hn::LoadU(kind, bytes + i), hn::Set(kind, 0x80)), kind, bytes + i);
  });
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
