// The three transforms of Winograd's F(4x4, 3x3) on integers, with the points 0, +-1, +-2 and infinity.
//
// Transformed inputs reach 100 * 255, and transformed weights 49 * 128, so both fit 16 bits. All the divisors
// are left to the inverse, which takes them times 24 along each axis. It so gives 576 times each sum, modulo
// 2^32, and that determines a sum of 26 bits.
#include "kernels/isa/dot.hpp"

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t shorts = 2 * lanes;

template <class Emit>
HWY_INLINE void transform_inputs(const Shorts (&d)[6], const Emit& emit) {
  const Shorts even = d[4] - d[2], odd = d[3] - d[1];
  const Shorts even_one = d[4] - hn::ShiftLeft<2>(d[2]), odd_one = d[3] - hn::ShiftLeft<2>(d[1]);
  emit(0, hn::ShiftLeft<2>(d[0] - d[2]) + even);
  emit(1, even_one + odd_one);
  emit(2, even_one - odd_one);
  emit(3, even + (odd + odd));
  emit(4, even - (odd + odd));
  emit(5, d[5] - d[3] - hn::ShiftLeft<2>(odd));
}

/// The polynomial g0 + g1 x + g2 x^2 at one of the points.
template <int point>
HWY_INLINE Shorts weight_at(Shorts g0, Shorts g1, Shorts g2) {
  if constexpr (point == 0 || point == 5) return point == 0 ? g0 : g2;
  const Shorts even = g0 + (point < 3 ? g2 : hn::ShiftLeft<2>(g2)), odd = point < 3 ? g1 : g1 + g1;
  return point % 2 == 1 ? even + odd : even - odd;
}

template <int row>
void transform_weights(const IntegerTileWeights& job) {
  const int64_t stride = job.out.stride;
  const int8_t* all_taps = job.taps;
  int16_t* out = job.out.data;
  constexpr uint64_t vectors = byte_panel_vectors;
  for (uint64_t i = 0, count = job.pairs * vectors; i < count; ++i, out += shorts) {
    const int8_t* taps = all_taps + (i / vectors * 9 * vectors + i % vectors) * shorts;
    const auto tap = [&](int index) PLAIT_LAMBDA {
      return hn::PromoteTo(
          short_tag, hn::LoadU(hn::Rebind<int8_t, decltype(short_tag)>(), taps + index * vectors * shorts));
    };
    const auto column = [&](int x) PLAIT_LAMBDA { return weight_at<row>(tap(x), tap(3 + x), tap(6 + x)); };
    const Shorts g0 = column(0), g1 = column(1), g2 = column(2);
    const Shorts points[] = {g0,
                             weight_at<1>(g0, g1, g2),
                             weight_at<2>(g0, g1, g2),
                             weight_at<3>(g0, g1, g2),
                             weight_at<4>(g0, g1, g2),
                             g2};
    PLAIT_UNROLL
    for (int point = 0; point < 6; ++point) hn::StoreU(points[point], short_tag, out + point * stride);
  }
}

template <class Emit>
HWY_INLINE void transform_outputs(const Words (&m)[6], const Emit& emit) {
  const Words even_one = hn::ShiftLeft<2>(m[1] + m[2]), odd_one = hn::ShiftLeft<2>(m[1] - m[2]);
  const Words even_two = m[3] + m[4], odd_two = m[3] - m[4];
  emit(0, hn::Mul(m[0], splat_word(6)) + even_two - even_one);
  emit(1, odd_two + odd_two - odd_one);
  emit(2, hn::ShiftLeft<2>(even_two) - even_one);
  emit(3, hn::Mul(m[5], splat_word(24)) + hn::ShiftLeft<3>(odd_two) - odd_one);
}

/// 576 is 9 * 64, and an odd number has an inverse modulo 2^32.
HWY_INLINE Words divide_by_576(Words multiple) {
  constexpr uint32_t ninth = 0x38E38E39;
  static_assert(9 * ninth == 1);
  return hn::BitCast(word_tag,
                     hn::ShiftRight<6>(hn::BitCast(signed_tag, hn::Mul(multiple, hn::Set(word_tag, ninth)))));
}

}  // namespace

void integer_tile_inputs(const IntegerTileInputs& job) {
  const hn::Rebind<uint8_t, decltype(short_tag)> bytes;
  const auto sign_bit = hn::Set(bytes, job.sign_bit);
  const int64_t point_stride = job.point_stride, channels = job.channels;
  TileCursor at(job.tiles);
  for (int64_t tile = 0; tile < job.tiles.count; ++tile, at.advance()) {
    const uint8_t* pixels[6][6];
    at.find_inputs(job.tiles, job.images, job.padding, pixels);
    for (int64_t next = 0; next < channels; next += shorts) {
      const int64_t channel = std::min(next, channels - shorts);
      Shorts half[6][6];
      for (int column = 0; column < 6; ++column) {
        Shorts d[6];
        PLAIT_UNROLL
        for (int row = 0; row < 6; ++row)
          d[row] =
              hn::PromoteTo(short_tag, hn::Xor(hn::LoadU(bytes, pixels[column][row] + channel), sign_bit));
        transform_inputs(d, [&](int row, Shorts value) PLAIT_LAMBDA { half[row][column] = value; });
      }
      int16_t* to = job.out.data + tile * job.out.stride + channel;
      for (int row = 0; row < 6; ++row, to += 6 * point_stride) {
        transform_inputs(half[row], [&](int column, Shorts value) PLAIT_LAMBDA {
          hn::StoreU(value, short_tag, to + column * point_stride);
        });
      }
    }
  }
}

void integer_tile_weights(const IntegerTileWeights& job) {
  constexpr void (*by_row[])(const IntegerTileWeights&) = {transform_weights<0>, transform_weights<1>,
                                                           transform_weights<2>, transform_weights<3>,
                                                           transform_weights<4>, transform_weights<5>};
  by_row[job.row](job);
}

void integer_tile_outputs(const IntegerTileOutputs& given) {
  const IntegerTileOutputs job = given;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    for (int64_t channel = 0; channel < job.channels; channel += lanes) {
      const int32_t* from = job.in.data + tile * job.in.stride + channel;
      Words half[4][6];
      for (int column = 0; column < 6; ++column, from += job.point_stride) {
        Words m[6];
        PLAIT_UNROLL
        for (int row = 0; row < 6; ++row) m[row] = load_words(from + row * 6 * job.point_stride, Whole());
        transform_outputs(m, [&](int row, Words value) PLAIT_LAMBDA { half[row][column] = value; });
      }
      int32_t* to = job.out.data + 4 * tile * job.out.stride + channel;
      for (int row = 0; row < 4; ++row, to += job.line_stride) {
        transform_outputs(half[row], [&](int column, Words value) PLAIT_LAMBDA {
          store_words(divide_by_576(value), to + column * job.out.stride, Whole());
        });
      }
    }
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();

#endif
