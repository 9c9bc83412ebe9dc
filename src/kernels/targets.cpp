// Finds which of the compiled instruction sets this processor has.
#include "kernels/inner.hpp"

namespace plait::kernels {

// One of each is defined by simd/table.cpp, for each target in CMakeLists.txt.
namespace avx512 {
extern const Inner table;
}
namespace avx2 {
extern const Inner table;
}
namespace neon {
extern const Inner table;
}
namespace portable {
extern const Inner table;
}

std::vector<const Inner*> runnable_targets() {
  std::vector<const Inner*> targets;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wide registers.
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#ifndef PLAIT_WITHOUT_AVX512
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    targets.push_back(&avx512::table);
  }
#endif
  if (has_avx2) targets.push_back(&avx2::table);
#elif defined(__aarch64__)
  targets.push_back(&neon::table);
#endif
  targets.push_back(&portable::table);
  return targets;
}

}  // namespace plait::kernels
