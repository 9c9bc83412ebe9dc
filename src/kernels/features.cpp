#include "kernels/features.hpp"

namespace plait::kernels {

Features processor_features() {
  Features found;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wide registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
    found = found | feature::avx2;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    found = found | feature::avx512;
  }
  if (__builtin_cpu_supports("avx512vnni")) found = found | feature::avx512_vnni;
#elif defined(__aarch64__)
  found = feature::neon;
#endif
  return found;
}

}  // namespace plait::kernels
