# libonnxruntime.so, which gives onnxruntime's C interface on plait's public one, and the redirect to it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(plait_ort SHARED ${sources} ${PROJECT_SOURCE_DIR}/src/base/fmt.cpp)
target_link_libraries(plait_ort PRIVATE plait::plait plait_fmt)
set_source_files_properties(environment.cpp PROPERTIES COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")
plait_use_precompiled(plait_ort plait_headers)

# A program asks for its symbols at its own release's version. The dynamic linker only needs the library to define
# that version, and then accepts a symbol that has none. So the versions are empty, and the two symbols are in none.
set(versions "PLAIT { local: _Z*; };\n")
foreach(minor RANGE 32)
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
set(exports ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
# The engine's threads may still be in its code after a dlclose.
target_link_options(plait_ort PRIVATE LINKER:--version-script=${exports},-z,nodelete)
set_target_properties(plait_ort PROPERTIES
  OUTPUT_NAME onnxruntime SOVERSION 1 INSTALL_RPATH $ORIGIN/.. LINK_DEPENDS ${exports})

add_library(plait_ort_redirect MODULE redirect.c)
# It is loaded apart from the program and from any sanitizer's runtime.
target_compile_options(plait_ort_redirect PRIVATE -fno-sanitize=all)
target_link_options(plait_ort_redirect PRIVATE -fno-sanitize=all)
add_dependencies(plait_ort plait_ort_redirect)

# In a folder of its own beside libplait, where no search for libraries finds it.
if(SKBUILD)
  set(destination plait/plait-ort)
else()
  set(destination ${CMAKE_INSTALL_LIBDIR}/plait-ort)
endif()
install(TARGETS plait_ort plait_ort_redirect LIBRARY DESTINATION ${destination})
