// Conversions between float32 and the 16-bit formats, rounding to nearest even. Highway 1.0.3 gets infinities
// wrong on some targets, so these are integer arithmetic without branches, which the compiler vectorises.
#pragma once

#include <cstdint>

namespace plait::kernels {

enum class Half { float16, bfloat16 };

void widen(Half format, const uint16_t* in, float* out, int64_t count);
void narrow(Half format, const float* in, uint16_t* out, int64_t count);

}  // namespace plait::kernels
