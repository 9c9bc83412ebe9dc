# The libraries that the runtime itself needs. All are used as headers only.
find_package(Threads REQUIRED)

# Makes the interface target plait_<name>, or stops with the name of the package to install.
function(plait_find_headers name header package)
  find_path(PLAIT_${name}_INCLUDE_DIR ${header})
  if(NOT PLAIT_${name}_INCLUDE_DIR)
    message(FATAL_ERROR "<${header}> was not found. On Debian or Ubuntu: apt install ${package}")
  endif()
  add_library(plait_${name} INTERFACE)
  target_include_directories(plait_${name} SYSTEM INTERFACE ${PLAIT_${name}_INCLUDE_DIR})
endfunction()

plait_find_headers(fmt fmt/core.h libfmt-dev)
plait_find_headers(highway hwy/highway.h libhwy-dev)
plait_find_headers(protozero protozero/pbf_reader.hpp libprotozero-dev)
plait_find_headers(json nlohmann/json.hpp nlohmann-json3-dev)
plait_find_headers(dlpack dlpack/dlpack.h libdlpack-dev)
