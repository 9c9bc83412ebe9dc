# Parsing the standard library's headers is most of the work of compiling a typical file, so it is done once.
# clang-tidy reads the files without them (scripts/tidy.py).

# Makes the target `name`, which precompiles the standard headers and those that follow.
function(plait_precompile name)
  set(headers algorithm array atomic chrono cmath condition_variable cstring deque filesystem functional limits list
    map memory mutex numeric optional set span string string_view thread unordered_map unordered_set variant vector
    fmt/core.h ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE plait_fmt)
  target_precompile_headers(${name} PRIVATE ${headers})
endfunction()

# A few neighbouring files are compiled as one, so that they parse plait's headers and expand the same templates
# once. The names in their unnamed namespaces must therefore differ. Five keep a one-file edit to a few seconds.
function(plait_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
endfunction()

function(plait_use_precompiled target name)
  target_precompile_headers(${target} REUSE_FROM ${name})
  # A program would have -fPIE, and the flags must be those that the headers were compiled with.
  target_compile_options(${target} PRIVATE -fPIC)
  plait_compile_in_batches(${target})
endfunction()
