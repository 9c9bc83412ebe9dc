// The floating-point modes that plait computes in, whatever the host program has set.
#pragma once

#include <cstdint>

namespace plait {

/// MXCSR on x86 and FPCR on Arm. Elsewhere the mode is left alone.
using FloatMode = uint64_t;

// Both round to nearest and raise no traps. The second treats denormal numbers as zero, in inputs and
// results. It is for products and recurrent layers only, which one denormal factor can slow a hundredfold.
#if defined(__x86_64__)
inline constexpr FloatMode standard_float_mode = 0x1f80;
inline constexpr FloatMode flushing_float_mode = 0x9fc0;
#else
inline constexpr FloatMode standard_float_mode = 0;
inline constexpr FloatMode flushing_float_mode = FloatMode{1} << 24;
#endif

/// Sets the calling thread's mode, and returns the previous one.
FloatMode exchange_float_mode(FloatMode mode);

/// Sets the calling thread's mode, and restores it at the end of the scope.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode);
  ~ScopedFloatMode();
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

  FloatMode outer() const { return outer_; }

 private:
  FloatMode outer_;
};

}  // namespace plait
