#include "engine/pool/float_mode.hpp"

namespace plait {

FloatMode exchange_float_mode([[maybe_unused]] FloatMode mode) {
  FloatMode previous = 0;
#if defined(__x86_64__)
  previous = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
#elif defined(__aarch64__)
  asm volatile("mrs %0, fpcr" : "=r"(previous));
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
  return previous;
}

ScopedFloatMode::ScopedFloatMode(FloatMode mode) : outer_(exchange_float_mode(mode)) {}
ScopedFloatMode::~ScopedFloatMode() { exchange_float_mode(outer_); }

}  // namespace plait
