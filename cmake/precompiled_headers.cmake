# The standard headers are half the work of compiling a typical file, so the builds that exist only for tests parse
# them once. A release build does not, which keeps every file's includes honest.
option(PLAIT_PRECOMPILE_HEADERS "Precompile the standard library's and GoogleTest's headers" OFF)

# Makes the target `name`, which precompiles the standard headers and those that follow.
function(plait_precompile name)
  set(headers algorithm array atomic chrono cmath cstring deque filesystem functional limits list map memory mutex
    numeric optional span string string_view unordered_map variant vector fmt/core.h ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE plait_fmt)
  target_precompile_headers(${name} PRIVATE ${headers})
endfunction()

function(plait_use_precompiled target name)
  if(PLAIT_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${name})
    # A program would have -fPIE, and the flags must be those that the headers were compiled with.
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
endfunction()
