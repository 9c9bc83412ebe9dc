// Conversions between element types. Integers wrap, and a float beyond an integer's range saturates, with NaN
// as 0.
#include <algorithm>
#include <cmath>

#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/elements/plain_loop.hpp"
#include "kernels/rows/half.hpp"
#include "kernels/rows/move.hpp"
#include "ops/math/cast.hpp"

namespace plait::cpu {
namespace {

template <class Integer, class Real>
Integer saturated(Real x) {
  using Limits = std::numeric_limits<Integer>;
  // The limit itself, or where it is no such float, the power of two above it.
  constexpr auto low = static_cast<Real>(Limits::min()), high = static_cast<Real>(Limits::max());
  // No vector converts to 64 bits before AVX-512, and singly a branch is faster.
  if (sizeof(Integer) == 8 && std::fabs(x) < high) [[likely]]
    return static_cast<Integer>(x);
  const auto inside = static_cast<Integer>(x < high ? (x > low ? x : low) : 0);
  return x >= high ? Limits::max() : inside;
}

/// Vectors do convert to 32 bits, which is enough for most values.
template <class Real>
void to_int64(int64_t count, const void* const* in, void* out) {
  const auto* const x = static_cast<const Real*>(in[0]);
  auto* const y = static_cast<int64_t*>(out);
  const auto magnitude = [](Real each) { return std::fabs(each); };
  const auto greater = [](Real a, Real b) { return greater_of(a, b); };
  const auto to_int32 = [](Real each) { return static_cast<int32_t>(each); };
  if (count > 0 && fold_in_runs(count, x, magnitude, greater) < Real{0x1p31})
    return map_in_runs(count, y, to_int32, x);
  std::transform(x, x + count, y, saturated<int64_t, Real>);
}

ElementLoop half_loop(const kernels::SimdTarget& simd, DataType half, bool widens) {
  const auto format = half == DataType::float16 ? kernels::Half::float16 : kernels::Half::bfloat16;
  const auto whole_vectors = half == DataType::float16 ? simd.convert_float16 : nullptr;
  return [=](int64_t count, const void* const* in, void* out) {
    const int64_t done = whole_vectors != nullptr ? whole_vectors(widens, count, in[0], out) : 0;
    if (widens)
      return kernels::widen(format, static_cast<const uint16_t*>(in[0]) + done,
                            static_cast<float*>(out) + done, count - done);
    kernels::narrow(format, static_cast<const float*>(in[0]) + done, static_cast<uint16_t*>(out) + done,
                    count - done);
  };
}

template <class From>
ElementLoop cast_from(DataType to) {
  if (to == DataType::boolean) return plain_loop<uint8_t, From>([](From x) { return x != 0; });
  if (is_floating(to))
    return among<float, double>(to, []<class To>(To) { return plain_loop<To, From>(std::identity()); });
  if constexpr (std::is_floating_point_v<From>) {
    if (to == DataType::int64) return to_int64<From>;
    return among<int32_t, int8_t, uint8_t, int16_t>(
        to, []<class To>(To) { return plain_loop<To, From>([](From x) { return saturated<To>(x); }); });
  } else {
    return kernels::with_bits_of(
        size_of(to), []<class To>(To) { return plain_loop<To, From>([](From x) { return +x; }); });
  }
}

}  // namespace

ElementLoop cast_loop(const kernels::SimdTarget& simd, DataType from, DataType to) {
  if (from == DataType::float32 && is_half(to)) return half_loop(simd, to, false);
  if (to == DataType::float32 && is_half(from)) return half_loop(simd, from, true);
  if (from == DataType::boolean) {
    // Any byte but 0 is true. Compilers would turn a comparison into a branch.
    return among<float, double, int32_t, int64_t, uint8_t>(
        to, []<class To>(To) { return plain_loop<To, uint8_t>([](uint8_t x) { return (x + 255) >> 8; }); });
  }
  return among<float, double, int32_t, int64_t, int8_t, uint8_t, int16_t>(
      from, [&]<class From>(From) { return cast_from<From>(to); });
}

}  // namespace plait::cpu
