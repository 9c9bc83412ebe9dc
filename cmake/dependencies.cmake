# The libraries that the runtime itself needs. All but RE2 and utf8proc are used as headers only.
find_package(Threads REQUIRED)

# Stops, and says what to install, if anything was not found. Waiting until the end names all packages at once.
function(plait_report_missing)
  get_property(packages GLOBAL PROPERTY PLAIT_MISSING_PACKAGES)
  if(packages)
    list(JOIN packages " " packages)
    # Indented, so that CMake does not wrap it.
    message(FATAL_ERROR "Packages are missing. On Debian or Ubuntu:\n  apt install ${packages}")
  endif()
endfunction()
cmake_language(DEFER CALL plait_report_missing)

# scripts/add_licences.py reads this list.
set(PLAIT_PACKAGE_LIST ${PROJECT_BINARY_DIR}/library_packages.txt)
file(WRITE ${PLAIT_PACKAGE_LIST} "")

# Makes the interface target plait_<name>, for a header of that Debian package.
function(plait_find_headers name header package)
  find_path(PLAIT_${name}_INCLUDE_DIR ${header})
  if(NOT PLAIT_${name}_INCLUDE_DIR)
    message(STATUS "<${header}> was not found")
    set_property(GLOBAL APPEND PROPERTY PLAIT_MISSING_PACKAGES ${package})
  endif()
  file(APPEND ${PLAIT_PACKAGE_LIST} "${package}\n")
  add_library(plait_${name} INTERFACE)
  target_include_directories(plait_${name} SYSTEM INTERFACE ${PLAIT_${name}_INCLUDE_DIR})
endfunction()

# The same, for a package that also has a library to link.
function(plait_find_library name header package)
  if(TARGET plait_${name})
    return()
  endif()
  plait_find_headers(${name} ${header} ${package})
  find_library(PLAIT_${name}_LIBRARY ${name})
  target_link_libraries(plait_${name} INTERFACE ${PLAIT_${name}_LIBRARY})
endfunction()

plait_find_library(re2 re2/re2.h libre2-dev)
plait_find_library(utf8proc utf8proc.h libutf8proc-dev)
plait_find_headers(fmt fmt/core.h libfmt-dev)
plait_find_headers(highway hwy/highway.h libhwy-dev)
plait_find_headers(protozero protozero/pbf_reader.hpp libprotozero-dev)
plait_find_headers(json nlohmann/json.hpp nlohmann-json3-dev)
plait_find_headers(dlpack dlpack/dlpack.h libdlpack-dev)
plait_find_headers(opencl_headers CL/cl.h opencl-c-headers)
