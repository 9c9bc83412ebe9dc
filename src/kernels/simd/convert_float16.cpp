// x86's instructions for float16. They give what kernels/rows/half.hpp gives.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

int64_t convert_float16([[maybe_unused]] bool widens, [[maybe_unused]] int64_t count,
                        [[maybe_unused]] const void* in, [[maybe_unused]] void* out) {
  int64_t done = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  for (; widens && done + 8 <= count; done += 8)
    _mm256_storeu_ps(static_cast<float*>(out) + done,
                     _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(in) + done / 8)));
  for (; !widens && done + 8 <= count; done += 8) {
    _mm_storeu_si128(
        static_cast<__m128i*>(out) + done / 8,
        _mm256_cvtps_ph(_mm256_loadu_ps(static_cast<const float*>(in) + done), _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  return done;
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
