# simd/ is compiled once for each instruction set, into a namespace of that name. Highway switches the instructions
# on by pragma and not by flag, so that inline functions of the standard library stay runnable everywhere.
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cpp)

# These have long chains of dependent operations, several at a time. g++ interleaves them on x86 only if asked.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(simd/activate.cpp simd/attend_cache.cpp simd/normalize.cpp PROPERTIES
    COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()

# Every build's tests spend much of their time in the model of the tile instructions.
set_source_files_properties(isa/tile_model.cpp TARGET_DIRECTORY plait_kernels PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

function(plait_simd_target name highway_targets)
  add_library(plait_simd_${name} OBJECT ${simd_sources})
  target_link_libraries(plait_simd_${name} PRIVATE plait_internal plait_highway)
  # Highway's assertions would need libhwy, of which plait uses only the headers.
  target_compile_definitions(plait_simd_${name} PRIVATE
    PLAIT_TARGET=${name} HWY_IS_DEBUG_BUILD=0 HWY_COMPILE_ONLY_STATIC "HWY_BASELINE_TARGETS=${highway_targets}")
  target_precompile_headers(plait_simd_${name} PRIVATE <algorithm> <array> <cmath> <cstring> <span> <hwy/highway.h>)
  # An emulated build is there to test these as they are shipped, and optimises little else.
  target_compile_options(plait_simd_${name} PRIVATE $<$<CONFIG:Emulate>:-O2>)
  if(PLAIT_FUZZ)
    # Tracing each comparison of an inner loop would slow the fuzzer and teach it nothing.
    target_compile_options(plait_simd_${name} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endif()
  # CMake counts the precompiled header among the objects.
  target_link_libraries(plait_kernels INTERFACE $<FILTER:$<TARGET_OBJECTS:plait_simd_${name}>,EXCLUDE,cmake_pch>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plait_simd_target(avx2 HWY_AVX2)
  # A sanitizer sees only code that runs, and this is the slowest to instrument. ThreadSanitizer has no need
  # of it, since the code that shares work among threads is the same for every target.
  if(PLAIT_SANITIZE MATCHES "address" AND NOT PLAIT_FUZZ)
    file(STRINGS /proc/cpuinfo has_avx512 REGEX "avx512f" LIMIT_COUNT 1)
  endif()
  if(PLAIT_SANITIZE AND NOT has_avx512)
    target_compile_definitions(plait_kernels PRIVATE PLAIT_WITHOUT_AVX512)
  else()
    plait_simd_target(avx512 HWY_AVX3)
    # g++ 12 warns about its own AVX-512 intrinsics, and a precompiled header loses Highway's pragma against that.
    # The other targets check the same files.
    target_compile_options(plait_simd_avx512 PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  plait_simd_target(neon HWY_NEON)
endif()
plait_simd_target(portable HWY_SCALAR)
