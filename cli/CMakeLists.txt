# The plait command, build/plait. It sees only the library's public headers.
plait_find_headers(cli11 CLI/CLI.hpp libcli11-dev)
plait_find_headers(stb stb/stb_image.h libstb-dev)
plait_find_headers(zip zip.h libzip-dev)
find_library(PLAIT_stb_LIBRARY stb)
find_library(PLAIT_zip_LIBRARY zip)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# The library does not export its copy of fmt.
add_executable(plait_cli ${sources} ${PROJECT_SOURCE_DIR}/src/base/fmt.cpp)
target_link_libraries(plait_cli PRIVATE plait::plait plait_cli11 plait_fmt plait_json plait_protozero
  plait_stb plait_zip ${PLAIT_stb_LIBRARY} ${PLAIT_zip_LIBRARY} Threads::Threads)
# These are mostly templates of CLI11 and nlohmann/json, slow to optimise and run once.
set_source_files_properties(main.cpp bench.cpp check.cpp devices.cpp inspect.cpp profile.cpp results.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

if(SKBUILD)
  # Inside the package, where plait/__main__.py starts it.
  set(destination plait/bin)
  set(to_library ..)
else()
  set(destination ${CMAKE_INSTALL_BINDIR})
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()
set_target_properties(plait_cli PROPERTIES
  OUTPUT_NAME plait RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH $ORIGIN/${to_library})
install(TARGETS plait_cli DESTINATION ${destination})
