#include "kernels/features.hpp"

#include <atomic>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace plait::kernels {
namespace {

Features detect_features() {
  Features found;
  [[maybe_unused]] const auto note = [&](Features feature, bool is_present) {
    if (is_present) found = found | feature;
  };
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wide registers.
  __builtin_cpu_init();
  note(feature::avx2,
       __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"));
  note(feature::avx512, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"));
  note(feature::avx512_vnni, __builtin_cpu_supports("avx512vnni"));
  note(feature::avx512_bf16, __builtin_cpu_supports("avx512bf16"));
  note(feature::spare_adders, __builtin_cpu_is("amd"));
  // Not every compiler has names for these.
  constexpr unsigned extended_features = 7, amx_bf16_tile_and_int8 = 1U << 22 | 1U << 24 | 1U << 25;
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid_count(extended_features, 0, &a, &b, &c, &d);
  note(feature::amx, (d & amx_bf16_tile_and_int8) == amx_bf16_tile_and_int8);
  if (a >= 1)
    note(feature::avx_vnni, __get_cpuid_count(extended_features, 1, &a, &b, &c, &d) && (a & 1U << 4));
#elif defined(__aarch64__)
  note(feature::neon, true);
  note(feature::neon_dot, getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
  note(feature::neon_i8mm, getauxval(AT_HWCAP2) & HWCAP2_I8MM);
  note(feature::neon_bf16, getauxval(AT_HWCAP2) & HWCAP2_BF16);
#endif
  return found;
}

}  // namespace

Features processor_features() {
  // A hypervisor takes tens of microseconds for each CPUID. Threads that race here store the same bits.
  constexpr uint32_t unknown = UINT32_MAX;
  static constinit std::atomic<uint32_t> bits = unknown;
  if (bits == unknown) bits = detect_features().bits;
  return {bits};
}

}  // namespace plait::kernels
