# Parsing the standard library's headers is most of the work of compiling a typical file, so it is done once.
# clang-tidy reads each file without them (scripts/tidy.py), which keeps its includes honest.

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

function(plait_use_precompiled target name)
  target_precompile_headers(${target} REUSE_FROM ${name})
  # A program would have -fPIE, and the flags must be those that the headers were compiled with.
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()
