// What NVRTC has built in, for kernels that the stand-in compiles for the host. It comes before their source.
#pragma once

// NOLINTBEGIN: the names are CUDA's
#include <math.h>

#include <utility>

#include "threads.hpp"

#undef INFINITY
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
// One block runs at a time.
#define __shared__ static
#define __syncthreads stand_in_await_block
#define threadIdx (stand_in_place.thread)
#define blockIdx (stand_in_place.block)
#define gridDim (stand_in_place.grid)

struct int4 {
  int x, y, z, w;
};

inline int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline long min(long a, long b) { return a < b ? a : b; }
inline long max(long a, long b) { return a > b ? a : b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int atomicCAS(int* place, int expected, int wanted) {
  return __sync_val_compare_and_swap(place, expected, wanted);
}

inline float __shfl_xor_sync(unsigned lanes, float value, int distance) {
  if (lanes != 0xFFFFFFFF || distance < 0 || distance > 31) __builtin_trap();
  return stand_in_shuffle(value, distance);
}

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif
inline float from_half(unsigned short bits) { return __builtin_bit_cast(Half, bits); }
inline unsigned short to_half(float value) { return __builtin_bit_cast(unsigned short, Half(value)); }

#ifdef HAS_TENSOR_CORES
inline unsigned to_bfloat_pair(float low, float high) {
  const auto nearest = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return nearest(low) | nearest(high) << 16;
}
#define multiply_fragments stand_in_multiply
#endif

template <class... Parameters>
constexpr Entry entry_for(void (*)(Parameters...), void (*run)(void**), int threads) {
  return {run, threads, sizeof...(Parameters), {sizeof(Parameters)...}};
}

template <class... Parameters>
void call_with(void (*kernel)(Parameters...), void** arguments) {
  [&]<size_t... i>(std::index_sequence<i...>) { kernel(*static_cast<Parameters*>(arguments[i])...); }
  (std::index_sequence_for<Parameters...>());
}

#define STAND_IN_EXPORT(kernel)                      \
  extern "C" const Entry kernel##_entry = entry_for( \
      kernel, [](void** arguments) { call_with(kernel, arguments); }, GROUP);
// NOLINTEND
