// The dot-product instructions of the target being compiled, which Highway lacks, and models of the optional
// ones.
//
// The optional ones are in assembly, since the rest of the target must run without them. Each works on a copy
// of `sums`: as an operand itself, a tile's sum would stay on the stack.
#pragma once

#include "kernels/simd/pieces.hpp"

/// Lets the assembler accept them. It lasts for the rest of the file, so it also has whatever a build's own
/// -march may make the compiler write.
#define PLAIT_ARM_EXTENSIONS ".arch armv8.6-a+crypto+fp16+sha3+sve2\n\t"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

/// Adds to each lane the products of its two bfloat16 pieces.
template <bool is_model>
HWY_INLINE void add_pair_dot(Vec& sums, Words a, Words b) {
  if constexpr (is_model) {
    sums = hn::MulAdd(low_pieces(a), low_pieces(b), hn::MulAdd(high_pieces(a), high_pieces(b), sums));
  } else {
    auto sum = sums.raw;
#if HWY_TARGET == HWY_AVX3
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_NEON
    asm(PLAIT_ARM_EXTENSIONS "bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(a.raw), "w"(b.raw));
#endif
    sums.raw = sum;
  }
}

/// The two signed 16-bit halves of each lane, multiplied and added.
HWY_INLINE Words multiply_shorts(Words a, Words b) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX3
  return {_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_NEON
  const int16x8_t x = vreinterpretq_s16_u32(a.raw), y = vreinterpretq_s16_u32(b.raw);
  return Words(
      vreinterpretq_u32_s32(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y))));
#else
  const auto half = [&](int shift) {
    return static_cast<uint32_t>(static_cast<int16_t>(a.raw >> shift) * static_cast<int16_t>(b.raw >> shift));
  };
  return hn::Set(word_tag, half(0) + half(16));
#endif
}

HWY_INLINE void add_short_dot(Words& sums, Words a, Words b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Left to itself, g++ reorders a tile's additions until it has to spill their terms.
  decltype(sums.raw) sum = sums.raw, terms;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(terms) : "v"(a.raw), "v"(b.raw));
  sums.raw = sum;
#else
  sums = hn::Add(sums, multiply_shorts(a, b));
#endif
}

/// Adds to each lane the products of its four bytes. Those of `x` are unsigned. The weights are signed, but
/// for Arm's instruction, which has no mixed form.
template <bool is_model>
HWY_INLINE void add_byte_dot(Words& sums, Words x, Words weights) {
  if constexpr (is_model) {
    const Words low_bytes = splat_word(0x00FF00FF);
    // As the upper byte of a half, a weight is 256 times itself.
    const auto pair_of = [&](Words left, Words right) PLAIT_LAMBDA {
      const Words scaled = multiply_shorts(hn::And(left, low_bytes), hn::AndNot(low_bytes, right));
      return hn::BitCast(word_tag, hn::ShiftRight<8>(hn::BitCast(signed_tag, scaled)));
    };
    sums =
        hn::Add(sums, hn::Add(pair_of(x, hn::ShiftLeft<8>(weights)), pair_of(hn::ShiftRight<8>(x), weights)));
  } else {
    auto sum = sums.raw;
#if HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    // Without the prefix it would be AVX-512's encoding.
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x.raw), "x"(weights.raw));
#elif HWY_TARGET == HWY_NEON
    asm(PLAIT_ARM_EXTENSIONS "udot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x.raw), "w"(weights.raw));
#endif
    sums.raw = sum;
  }
}

/// As add_byte_dot, for signed `x` and weights below 128.
HWY_INLINE void add_signed_dot(Words& sums, Words x, Words weights) {
#if HWY_TARGET == HWY_NEON
  auto sum = sums.raw;
  asm(PLAIT_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x.raw), "w"(weights.raw));
  sums.raw = sum;
#else
  add_byte_dot<HWY_TARGET == HWY_SCALAR>(sums, weights, x);
#endif
}

#if HWY_TARGET == HWY_NEON
/// Adds the 2 by 2 products of two rows of 8 unsigned bytes and two columns of 8 signed ones.
HWY_INLINE void add_byte_square(Words& sums, Words rows, Words columns) {
  auto sum = sums.raw;
  asm(PLAIT_ARM_EXTENSIONS "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows.raw), "w"(columns.raw));
  sums.raw = sum;
}
#endif

#if HWY_TARGET != HWY_SCALAR

inline constexpr hn::Repartition<int16_t, Tag> short_tag;
using Shorts = hn::Vec<decltype(short_tag)>;

/// The products of unsigned and signed bytes, with neighbours added. The weights must keep `byte_budget`.
HWY_INLINE Shorts multiply_neighbours(Words x, Words weights) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(x.raw, weights.raw)};
#elif HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(x.raw, weights.raw)};
#else
  // A tile takes each factor apart once, for all the products that it enters.
  const Shorts left = hn::BitCast(short_tag, x), right = hn::BitCast(short_tag, weights);
  const auto high = hn::ShiftRight<8>(hn::BitCast(hn::Repartition<uint16_t, Tag>(), x));
  return hn::Add(hn::Mul(hn::And(left, hn::Set(short_tag, 0xFF)), hn::ShiftRight<8>(hn::ShiftLeft<8>(right))),
                 hn::Mul(hn::BitCast(short_tag, high), hn::ShiftRight<8>(right)));
#endif
}

/// Adds both halves of each lane to its sum.
HWY_INLINE void add_halves(Words& sums, Shorts halves) {
#if HWY_TARGET == HWY_NEON
  sums.raw = vreinterpretq_u32_s32(vpadalq_s16(vreinterpretq_s32_u32(sums.raw), halves.raw));
#else
  // As in add_short_dot, but no register is free for the ones.
  alignas(64) static constexpr uint32_t ones[16] = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                    0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                    0x10001, 0x10001, 0x10001, 0x10001};
  auto sum = sums.raw, terms = halves.raw;
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "+v"(terms) : "m"(ones));
  sums.raw = sum;
#endif
}

#endif

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
