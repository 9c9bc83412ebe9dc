# Embeds kernels/ in the library. A change to one of them configures again.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(entries "")
foreach(path IN LISTS kernel_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "    {\"${name}\", R\"source(${text})source\"},\n")
endforeach()
configure_file(sources.cpp.in sources.cpp @ONLY)

target_sources(plait_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/sources.cpp)
