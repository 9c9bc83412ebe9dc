# Builds as part of plait, or by itself against an installed one: cmake -S plugins/example -B build-example
cmake_minimum_required(VERSION 3.25)
project(plait_example LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_path(PLAIT_INCLUDE_DIR plait/plugin.h REQUIRED)
endif()
find_package(Threads REQUIRED)

add_library(plait_example MODULE plugin.c program.c kernels.c stream.c functions.c)
# A plug-in needs plait's headers, but not its library.
target_include_directories(plait_example PRIVATE ${PLAIT_INCLUDE_DIR})
target_link_libraries(plait_example PRIVATE Threads::Threads m)
target_link_options(plait_example PRIVATE LINKER:--no-undefined)
set_target_properties(plait_example PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
