// Depthwise convolution of bytes. A lane multiplies two neighbouring taps of its channel at once, in 16 bits.
#include "kernels/isa/dot.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

/// The weights of this many pairs stay in registers while the pixels pass: all those of a 3x3 filter.
constexpr int most_pairs = 6;

template <int pairs, bool accumulates>
void add_taps(const PairedTaps& job, int64_t first) {
  const int64_t pixels = job.extent.rows, step = job.step;
  const Sums out = job.out;
  for (int64_t channel = 0; channel < job.extent.columns; channel += lanes) {
    Words weights[pairs];
    const uint32_t* inputs[pairs];
    PLAIT_UNROLL
    for (int p = 0; p < pairs; ++p) {
      weights[p] = load_words(job.weights + channel * job.pairs + (first + p) * lanes, Whole());
      inputs[p] = job.inputs[first + p] + channel;
    }
    int32_t* to = out.data + channel;
    for (int64_t at = 0, end = pixels * step; at < end; at += step, to += out.stride) {
      conceal(at);
      Words sum = accumulates ? load_words(to, Whole()) : splat_word(0);
      PLAIT_UNROLL
      for (int p = 0; p < pairs; ++p)
        sum = hn::Add(sum, multiply_shorts(weights[p], load_words(inputs[p] + at, Whole())));
      store_words(sum, to, Whole());
    }
  }
}

HWY_INLINE Words pair_of(Words low, Words high) { return hn::Or(low, hn::ShiftLeft<16>(high)); }

template <class Access>
HWY_INLINE Words load_pairs(const uint8_t* low, const uint8_t* high, Access access) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (std::is_same_v<Access, Whole>) {
    const auto eight = [](const uint8_t* from)
                           PLAIT_LAMBDA { return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)); };
    return {_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(eight(low), eight(high)))};
  }
#endif
  return pair_of(load_bytes(low, access), load_bytes(high, access));
}

/// The positions from `first` to `last`, where both pixels lie inside the line.
template <bool is_signed>
void pair_inside(const PairedPixels& job, int64_t first, int64_t last) {
  const int64_t step = job.step * job.line.stride, distance = job.dilation * job.line.stride,
                out_step = job.out.stride;
  for_vector_groups(job.channels, [&](int64_t channel, auto access, auto group) PLAIT_LAMBDA {
    constexpr int64_t count = decltype(group)::value * lanes;
    const uint8_t* from = job.line.data + (job.first + first * job.step) * job.line.stride + channel;
    uint32_t* to = job.out.data + first * out_step + channel;
    for (int64_t left = last - first; left > 0; --left, from += step, to += out_step) {
      PLAIT_UNROLL
      for (int64_t i = 0; i < count; i += lanes) {
        const Words pairs = load_pairs(from + i, from + distance + i, access);
        store_words(is_signed ? hn::Xor(pairs, splat_word(0x800080)) : pairs, to + i, Whole());
      }
    }
  });
}

void pair_in_padding(const PairedPixels& job) {
  const Words zero = splat_word(job.levels.unsigned_zero()), padding = pair_of(zero, zero);
  uint32_t* const end = job.out.at(job.count - 1, job.channels).data;
  for (uint32_t* to = job.out.data; to < end; to += lanes) store_words(padding, to, Whole());
}

void pair_at_border(const PairedPixels& job, int64_t first, int64_t last) {
  const Words signs = splat_word(job.levels.sign_bit()), padding = splat_word(job.levels.unsigned_zero());
  const auto pixel = [&](int64_t x) {
    return static_cast<uint64_t>(x) < static_cast<uint64_t>(job.width) ? job.line.data + x * job.line.stride
                                                                       : nullptr;
  };
  for (int64_t index = first; index < last; ++index) {
    const uint8_t *low = pixel(job.first + index * job.step),
                  *high = pixel(job.first + index * job.step + job.dilation);
    uint32_t* const to = job.out.data + index * job.out.stride;
    for_vectors(job.channels, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const auto load_pixel = [&](const uint8_t* from) PLAIT_LAMBDA {
        return from != nullptr ? hn::Xor(load_bytes(from + i, access), signs) : padding;
      };
      store_words(pair_of(load_pixel(low), load_pixel(high)), to + i, Whole());
    });
  }
}

}  // namespace

void pair_pixels(const PairedPixels& job) {
  if (job.width == 0) return pair_in_padding(job);
  int64_t first = 0, last = job.count;
  while (first < last && job.first + first * job.step < 0) ++first;
  while (first < last && job.first + (last - 1) * job.step + job.dilation >= job.width) --last;
  if (first > 0) pair_at_border(job, 0, first);
  if (first < last)
    job.levels.is_signed ? pair_inside<true>(job, first, last) : pair_inside<false>(job, first, last);
  if (last < job.count) pair_at_border(job, last, job.count);
}

void sum_paired_taps(const PairedTaps& job) {
  int64_t done = job.pairs >= most_pairs ? most_pairs : 1;
  job.pairs >= most_pairs ? add_taps<most_pairs, false>(job, 0) : add_taps<1, false>(job, 0);
  for (; done + most_pairs <= job.pairs; done += most_pairs) add_taps<most_pairs, true>(job, done);
  for (; done + 3 <= job.pairs; done += 3) add_taps<3, true>(job, done);
  for (; done < job.pairs; ++done) add_taps<1, true>(job, done);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
