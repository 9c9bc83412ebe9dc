# The Python package. In the build tree it can be imported from build/python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  set_property(GLOBAL APPEND PROPERTY PLAIT_MISSING_PACKAGES python3-dev)
  return()
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "nanobind was not found. Install it: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(plait_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN plait ${sources})
target_link_libraries(plait_python PRIVATE plait::plait)
set(exports ${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
target_link_options(plait_python PRIVATE LINKER:--version-script=${exports})
set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
set_target_properties(plait_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})

if(SKBUILD)
  install(TARGETS plait_python LIBRARY DESTINATION plait)
  return()
endif()

# Links, not copies, so that a change to the Python source needs no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait plait/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/plait ${package}/bin/plait SYMBOLIC)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/plait/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
