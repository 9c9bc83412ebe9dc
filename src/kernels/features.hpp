// The processor features that kernels may need.
#pragma once

#include <cstdint>

namespace plait::kernels {

/// A set of features.
struct Features {
  constexpr Features operator|(Features other) const { return {bits | other.bits}; }
  constexpr bool contains(Features needed) const { return (bits & needed.bits) == needed.bits; }

  uint32_t bits = 0;
};

namespace feature {
inline constexpr Features avx2{1U << 0};    ///< with FMA and BMI2
inline constexpr Features avx512{1U << 1};  ///< F, VL, DQ and BW
inline constexpr Features avx512_vnni{1U << 2};
inline constexpr Features avx512_bf16{1U << 3};
inline constexpr Features avx_vnni{1U << 4};
/// Tiles of bytes and of bfloat16. A process has yet to ask for them: see MicroKernel::ask_permission.
inline constexpr Features amx{1U << 5};
inline constexpr Features neon{1U << 6};
inline constexpr Features neon_dot{1U << 7};
inline constexpr Features neon_i8mm{1U << 8};
inline constexpr Features neon_bf16{1U << 9};
/// Integer vectors are added in other pipes than they are multiplied in, as on AMD's processors.
inline constexpr Features spare_adders{1U << 10};
}  // namespace feature

/// What this processor has and the operating system allows.
Features processor_features();

}  // namespace plait::kernels
