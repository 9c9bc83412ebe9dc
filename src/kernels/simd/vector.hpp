// The vector type of the target being compiled, and loops over runs of elements that end in a partial vector.
// Include it after every other header.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/checkpoint.hpp"
#include "kernels/cache_arguments.hpp"
#include "kernels/float_arguments.hpp"
#include "kernels/tree_arguments.hpp"

#define PLAIT_UNROLL _Pragma("GCC unroll 36")
/// Follows the parameters of a lambda that handles vectors.
#define PLAIT_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr Tag tag;
inline constexpr int64_t lanes = hn::MaxLanes(tag);

/// 6 rows by 2 vectors: 12 sums, 2 weights and 1 broadcast fit 16 registers. With 32, 6 by 4 do.
inline constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

HWY_INLINE Vec splat(float value) { return hn::Set(tag, value); }
HWY_INLINE Vec zero() { return hn::Zero(tag); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(tag, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, tag, to); }

/// sum += a * b, in place. Given the choice, g++ takes the forms of x86's multiply-add that overwrite a
/// factor, and shuffles a tile's sums through the registers until it has to spill some.
HWY_INLINE void accumulate(Vec& sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// The same on a copy, for a tile that is passed by reference. As an operand of the assembly, its sum would
/// stay on the stack.
HWY_INLINE void accumulate_copy(Vec& sum, Vec a, Vec b) {
  Vec copy;
  copy.raw = sum.raw;
  accumulate(copy, a, b);
  sum.raw = copy.raw;
}

/// Hides where a pointer or an index came from. Otherwise g++ computes every address of an unrolled loop
/// beforehand, onto the stack, which costs a short loop more than its work.
template <class T>
HWY_INLINE void conceal(T& value) {
  asm("" : "+r"(value));
}

/// These keep a NaN in `x`. x86 returns its second operand then, but Highway's NEON versions drop it.
HWY_INLINE Vec at_least(Vec bound, Vec x) {
  return HWY_ARCH_X86 && lanes > 1 ? hn::Max(bound, x) : hn::IfThenElse(hn::Lt(x, bound), bound, x);
}
HWY_INLINE Vec at_most(Vec bound, Vec x) {
  return HWY_ARCH_X86 && lanes > 1 ? hn::Min(bound, x) : hn::IfThenElse(hn::Lt(bound, x), bound, x);
}

/// A NaN in either argument gives NaN.
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), at_least(a, b), a); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), at_most(a, b), a); }

/// Access to all the lanes of a vector.
struct Whole {
  HWY_INLINE Vec load(const float* from) const { return hn::LoadU(tag, from); }
  HWY_INLINE void store(Vec value, float* to) const { hn::StoreU(value, tag, to); }
  HWY_INLINE Vec keep(Vec value, Vec /*filler*/) const { return value; }
};

/// Access to the first `count` lanes. The others load as zero, and their memory is never touched.
struct Partial {
  int64_t count;

#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  HWY_INLINE Vec load(const float* from) const {
    float padded[lanes] = {};
    for (int64_t i = 0; i < std::min(count, lanes); ++i) std::memcpy(padded + i, from + i, sizeof(float));
    return hn::LoadU(tag, padded);
  }
#else
  HWY_INLINE Vec load(const float* from) const { return hn::MaskedLoad(hn::FirstN(tag, count), tag, from); }
#endif

#if HWY_TARGET == HWY_AVX3
  HWY_INLINE void store(Vec value, float* to) const {
    hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
  }
#elif HWY_TARGET == HWY_AVX2
  // AMD's masked store takes some 40 operations; storing by halves takes at most three stores.
  HWY_INLINE void store(Vec value, float* to) const {
    const hn::Full128<float> four;
    auto rest = hn::LowerHalf(four, value);
    if (count & 4) {
      hn::StoreU(rest, four, to);
      rest = hn::UpperHalf(four, value);
      to += 4;
    }
    if (count & 2) {
      hn::StoreU(hn::LowerHalf(rest), hn::Full64<float>(), to);
      rest = hn::ConcatUpperUpper(four, rest, rest);
      to += 2;
    }
    if (count & 1) *to = hn::GetLane(rest);
  }
#else
  HWY_INLINE void store(Vec value, float* to) const {
    float padded[lanes];
    hn::StoreU(value, tag, padded);
    for (int64_t i = 0; i < std::min(count, lanes); ++i) to[i] = padded[i];
  }
#endif

  HWY_INLINE Vec keep(Vec value, Vec filler) const {
    return hn::IfThenElse(hn::FirstN(tag, count), value, filler);
  }
};

/// Calls `body(index, access)` for each vector of `count` elements.
template <class Body>
HWY_INLINE void for_vectors(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(index, Whole());
  if constexpr (lanes > 1) {
    if (index < count) body(index, Partial{count - index});
  }
}

/// Calls `body(index, access, vectors)` over `count` elements: four vectors at a time where they fit, so that
/// their chains overlap and share one loop's overhead.
template <class Body>
HWY_INLINE void for_vector_groups(int64_t count, const Body& body) {
  constexpr int group = 4;
  int64_t start = 0;
  for (; start + group * lanes <= count; start += group * lanes)
    body(start, Whole(), std::integral_constant<int, group>());
  for_vectors(count - start, [&](int64_t i, auto access)
                                 PLAIT_LAMBDA { body(start + i, access, std::integral_constant<int, 1>()); });
}

/// A row that is no longer than this needs no checkpoint.
inline constexpr int64_t longest_stretch = 1 << 16;

/// Calls `body(first, count)` for stretches of a row, so that a run can stop in the middle of a huge one.
template <class Body>
HWY_INLINE void for_stretches(int64_t count, const Body& body) {
  for (int64_t first = 0; first < count; first += longest_stretch) {
    if (first > 0) [[unlikely]]
      checkpoint(longest_stretch);
    body(first, std::min(longest_stretch, count - first));
  }
}

/// How many of `count` terms to add up before they join the total: near the square root, which keeps the
/// rounding error of a long sum small.
inline int64_t summation_band(int64_t count) {
  int64_t band = 64;
  while (band * band < count) band *= 2;
  return band;
}

/// The sum of `term(index, access)` over `count` elements.
template <class Term>
HWY_INLINE float sum_over(int64_t count, const Term& term) {
  const int64_t band = summation_band(count / lanes) * lanes;
  Vec total = zero();
  for (int64_t start = 0; start < count; start += band) {
    if (count > longest_stretch) [[unlikely]]
      checkpoint(band);
    // Two sums in turn, so that neither waits for its last addition.
    Vec sum = zero();
    Vec other = zero();
    for_vectors(std::min(band, count - start), [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec next = hn::Add(other, access.keep(term(start + i, access), zero()));
      other = sum;
      sum = next;
    });
    total = hn::Add(total, hn::Add(sum, other));
  }
  return hn::GetLane(hn::SumOfLanes(tag, total));
}

/// The part of an activation that is cheap enough to apply in registers, to every sum.
struct Clamp {
  HWY_INLINE explicit Clamp(const Activation& activation) {
    if (activation.kind != Activation::Kind::clamp) return;
    low = activation.alpha;
    high = activation.beta;
  }
  HWY_INLINE Vec operator()(Vec x) const { return at_most(splat(high), at_least(splat(low), x)); }

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// The entries of this target's table; see SimdTarget.
void multiply(const PanelProduct& product, const ProductSeries& series);
void multiply_thin(const PanelProduct& product, RightSteps steps);
void dot_rows(Extent extent, ConstRows in, const float* vector, float* out);
void activate(const Activation& activation, Extent extent, ConstRows in, Rows out);
void elementwise(const Elementwise& job);
void map_real(const RealFunction& function, int64_t count, const float* in, float* out);
void power(int64_t count, const float* bases, const float* exponents, float* out);
int64_t convert_float16(bool widens, int64_t count, const void* in, void* out);
void multiply_doubles(const PlainTile<double>& job);
void blend(const BlendedPixels& job);
void transpose(Extent extent, ConstRows in, Rows out);
void transpose_part(Extent extent, ConstRows in, Rows out);
void depthwise(const DepthwiseRow& job);
void pool(const WindowRow& window, Pooling pooling);
void resample(const ResampleRow& job);
void sum_columns(Extent extent, ConstRows in, float divisor, float* out);
void extreme_rows(Extent extent, ConstRows in, float sign, float* out);
void sum_rows(Extent extent, ConstRows in, float divisor, float* out);
void spread_columns(Extent extent, ConstRows in, const float* centres, float* out);
void sweep_tree(const TreeSweep& job);
void spread_rows(Extent extent, ConstRows in, const float* centres, float* out);
void softmax(const SoftmaxRows& job);
void log_softmax(Extent extent, ConstRows in, Rows out);
void layer_norm(const LayerNormRows& job);
void cache_token(const CacheLayout& layout, const float* key, const float* value, float* head, int64_t index);
void attend_block(const BlockAttention& job);
void merge_sums(const CacheLayout& layout, int64_t count, const float* more, float* sums);
void rotate(const RotatedHeads& job);
void attend(const QueryPanel& job);
void winograd_screen(const WinogradInput& job, uint8_t* is_uneven);
void winograd_input(const WinogradInput& job);
void winograd_weights(const WinogradWeights& job);
void winograd_output(const WinogradOutput& job);

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
