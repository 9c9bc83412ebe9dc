#include "kernels/integer_inner.hpp"

namespace plait::kernels {

// One of each is defined by simd/convert_bytes.cpp, for each target in CMakeLists.txt.
namespace avx512 {
extern const IntegerInner integer_table;
}
namespace avx2 {
extern const IntegerInner integer_table;
}
namespace neon {
extern const IntegerInner integer_table;
}
namespace portable {
extern const IntegerInner integer_table;
}

bool has_dot_product([[maybe_unused]] const IntegerInner& inner) {
#if defined(__x86_64__) && !defined(PLAIT_WITHOUT_AVX512)
  return &inner == &avx512::integer_table && __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

const IntegerInner& integer_inner([[maybe_unused]] const Inner& inner) {
#if defined(__x86_64__)
#ifndef PLAIT_WITHOUT_AVX512
  if (inner.name == "avx512") return avx512::integer_table;
#endif
  if (inner.name == "avx2") return avx2::integer_table;
#elif defined(__aarch64__)
  if (inner.name == "neon") return neon::integer_table;
#endif
  return portable::integer_table;
}

}  // namespace plait::kernels
