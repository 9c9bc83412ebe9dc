# The plait command, build/plait. It sees only the library's public headers.
plait_find_headers(cli11 CLI/CLI.hpp libcli11-dev)
plait_find_library(csv csv.h libcsv-dev)
plait_find_library(exif libexif/exif-data.h libexif-dev)
plait_find_library(jpeg jpeglib.h libjpeg-dev)
plait_find_library(png png.h libpng-dev)
plait_find_library(webp webp/decode.h libwebp-dev)
plait_find_library(webpdemux webp/demux.h libwebp-dev)
plait_find_headers(tiff tiffio.h libtiff-dev)
plait_find_library(stb stb/stb_image.h libstb-dev)
plait_find_library(zip zip.h libzip-dev)

# These are mostly templates of CLI11 and nlohmann/json, slow to optimise and run once.
set(unoptimised main.cpp bench.cpp check.cpp devices.cpp inspect.cpp profile.cpp results.cpp
  model_folder.cpp images/processor_config.cpp)
add_library(plait_cli_commands OBJECT ${unoptimised})
target_include_directories(plait_cli_commands PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plait_cli_commands PRIVATE plait_cli11 plait_fmt plait_json)
target_compile_options(plait_cli_commands PRIVATE -O0)
target_precompile_headers(plait_cli_commands PRIVATE <filesystem> <fmt/core.h> <nlohmann/json.hpp>)
plait_compile_in_batches(plait_cli_commands)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${unoptimised})
# The library does not export its copy of fmt.
add_executable(plait_cli ${sources} ${PROJECT_SOURCE_DIR}/src/base/fmt.cpp)
target_link_libraries(plait_cli PRIVATE plait_cli_commands plait::plait plait_fmt plait_protozero
  plait_csv plait_utf8proc plait_zip plait_json plait_exif plait_jpeg plait_png plait_webp plait_webpdemux plait_tiff
  plait_stb ${CMAKE_DL_LIBS} Threads::Threads)
plait_use_precompiled(plait_cli plait_headers)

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
