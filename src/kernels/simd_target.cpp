#include "kernels/simd_target.hpp"

namespace plait::kernels {

// simd/table.cpp defines one of these for each target in CMakeLists.txt.
namespace avx512 {
extern const SimdTarget table;
}
namespace avx2 {
extern const SimdTarget table;
}
namespace neon {
extern const SimdTarget table;
}
namespace portable {
extern const SimdTarget table;
}

std::vector<const SimdTarget*> runnable_targets(Features features) {
  std::vector<const SimdTarget*> targets;
#if defined(__x86_64__)
#ifndef PLAIT_WITHOUT_AVX512
  targets.push_back(&avx512::table);
#endif
  targets.push_back(&avx2::table);
#elif defined(__aarch64__)
  targets.push_back(&neon::table);
#endif
  targets.push_back(&portable::table);
  std::erase_if(targets, [&](const SimdTarget* target) { return !features.contains(target->needs); });
  return targets;
}

}  // namespace plait::kernels
