#include "kernels/rows/half.hpp"

#include <bit>

namespace plait::kernels {
namespace {

constexpr int32_t infinity = 0x7F800000;
/// The difference between the biases of the two exponents, in its place in a float32.
constexpr int32_t rebias = (127 - 15) << 23;

int32_t bits_of(float value) { return std::bit_cast<int32_t>(value); }
int32_t choose(bool condition, int32_t yes, int32_t no) { return no ^ ((yes ^ no) & -int32_t{condition}); }

/// Drops the last `count` bits.
int32_t rounded(uint32_t bits, int count) {
  return static_cast<int32_t>((bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count);
}

struct Float16 {
  static float widen(uint16_t half) {
    const int32_t magnitude = half & 0x7FFF;
    int32_t bits = (magnitude << 13) + choose(magnitude >= 0x7C00, 2 * rebias, rebias);
    bits = choose(magnitude < 0x400, bits_of(static_cast<float>(magnitude) * 0x1p-24F), bits);
    const int32_t quiet = choose(magnitude > 0x7C00, 1 << 22, 0);
    return std::bit_cast<float>(bits | quiet | (half & 0x8000) << 16);
  }

  static uint16_t narrow(float value) {
    const int32_t magnitude = bits_of(value) & 0x7FFFFFFF;
    // The last place of 0.5 is that of a denormal float16, so the addition does the rounding.
    const int32_t denormal = bits_of(std::bit_cast<float>(magnitude) + 0.5F) - bits_of(0.5F);
    int32_t half = choose(magnitude < bits_of(0x1p-14F), denormal, rounded(magnitude - rebias, 13));
    half = choose(magnitude >= bits_of(0x1p16F),
                  choose(magnitude > infinity, 0x7E00 | (magnitude >> 13 & 0x3FF), 0x7C00), half);
    return static_cast<uint16_t>(half | (bits_of(value) >> 16 & 0x8000));
  }
};

struct BrainFloat {
  static float widen(uint16_t half) { return std::bit_cast<float>(half << 16); }

  static uint16_t narrow(float value) {
    const int32_t magnitude = bits_of(value) & 0x7FFFFFFF;
    return static_cast<uint16_t>(choose(magnitude > infinity, 0x7FC0, rounded(magnitude, 16)) |
                                 (bits_of(value) >> 16 & 0x8000));
  }
};

template <auto function, class From, class To>
[[gnu::flatten]] void convert(const From* __restrict in, To* __restrict out, int64_t count) {
  // At -O2 only a loop of a fixed length is vectorised.
  constexpr int64_t run = 16;
  for (; count >= run; count -= run, in += run, out += run) {
    for (int64_t i = 0; i < run; ++i) out[i] = function(in[i]);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]);
}

}  // namespace

void widen(Half format, const uint16_t* in, float* out, int64_t count) {
  if (format == Half::float16) return convert<Float16::widen>(in, out, count);
  convert<BrainFloat::widen>(in, out, count);
}

void narrow(Half format, const float* in, uint16_t* out, int64_t count) {
  if (format == Half::float16) return convert<Float16::narrow>(in, out, count);
  convert<BrainFloat::narrow>(in, out, count);
}

}  // namespace plait::kernels
