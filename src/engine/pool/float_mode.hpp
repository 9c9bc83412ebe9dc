// The floating-point mode that kernels run in, whatever the host program has set: round to nearest, no
// traps, and denormals flushed to zero, since arithmetic on them can be a hundred times slower.
#pragma once

#include <cstdint>

namespace plait {

/// MXCSR on x86 and FPCR on Arm. Elsewhere the mode is left alone.
using FloatMode = uint64_t;

#if defined(__x86_64__)
inline constexpr FloatMode kernel_float_mode = 0x9fc0;  // flush results and inputs; all exceptions masked
#else
inline constexpr FloatMode kernel_float_mode = FloatMode{1} << 24;  // FZ
#endif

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
