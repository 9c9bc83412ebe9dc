# libplait, the target plait::plait, and what `cmake --install` leaves for find_package and pkg-config.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

target_compile_definitions(plait_api PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")

# The target cannot be named plait: Ninja knows the program build/plait by that name.
add_library(plait_shared SHARED)
add_library(plait::plait ALIAS plait_shared)
set_target_properties(plait_shared PROPERTIES OUTPUT_NAME plait EXPORT_NAME plait LINKER_LANGUAGE CXX)
target_link_libraries(plait_shared PRIVATE plait_api)
target_compile_features(plait_shared INTERFACE cxx_std_20)
target_include_directories(plait_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Templates of the standard library would be exported too, and could be bound to a host program's.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(plait_shared PRIVATE LINKER:--version-script=${exports})
# Workers and thread-exit handlers outlive a dlclose, so their code must too.
target_link_options(plait_shared PRIVATE LINKER:-z,nodelete)
set_target_properties(plait_shared PROPERTIES LINK_DEPENDS ${exports})

# A wheel holds the bare library, beside the extension module.
if(SKBUILD)
  install(TARGETS plait_shared LIBRARY DESTINATION plait)
  return()
endif()

set_target_properties(plait_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS plait_shared EXPORT plait)
install(DIRECTORY include/plait TYPE INCLUDE)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(EXPORT plait NAMESPACE plait:: FILE plait-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plait-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/plait.pc.in plait.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plait.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
