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
target_link_libraries(plait_python PRIVATE plait::plait plait_dlpack)
set(exports ${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
target_link_options(plait_python PRIVATE LINKER:--version-script=${exports})
set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
set_target_properties(plait_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})

# Packages that wrap native code, such as onnxruntime-genai, load onnxruntime/capi/libonnxruntime.so. An empty library
# there leads on to plait's. They find the folder either through the redirect or through the imported module.
set(capi_folders ort/capi ort/_redirect/onnxruntime/capi)
if(PLAIT_BUILD_ORT)
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_library(plait_ort_signpost MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  target_link_libraries(plait_ort_signpost PRIVATE plait_ort)
  target_link_options(plait_ort_signpost PRIVATE LINKER:--no-as-needed)
  set_target_properties(plait_ort_signpost PROPERTIES
    OUTPUT_NAME onnxruntime INSTALL_RPATH "$ORIGIN/../../plait-ort;$ORIGIN/../../../../plait-ort")
endif()

if(SKBUILD)
  install(TARGETS plait_python LIBRARY DESTINATION plait)
  foreach(folder IN LISTS capi_folders)
    install(TARGETS plait_ort_signpost LIBRARY DESTINATION plait/${folder})
  endforeach()
  return()
endif()

# Links, not copies, so that a change to the Python source needs no build.
file(GLOB_RECURSE entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait
  plait/*.py plait/*.pyi plait/py.typed plait/*PKG-INFO)
# The links of an earlier run may lead to files that have gone.
file(GLOB old_entries ${package}/*)
list(FILTER old_entries EXCLUDE REGEX "/_core[^/]*\\.so$")
file(REMOVE_RECURSE ${package}/bin ${old_entries})
function(plait_link_into_package target entry)
  cmake_path(GET entry PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${target} ${package}/${entry} SYMBOLIC)
endfunction()
plait_link_into_package(${PROJECT_BINARY_DIR}/plait bin/plait)
foreach(entry IN LISTS entries)
  plait_link_into_package(${CMAKE_CURRENT_SOURCE_DIR}/plait/${entry} ${entry})
endforeach()
foreach(folder IN LISTS capi_folders)
  plait_link_into_package(${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so ${folder}/libonnxruntime.so)
endforeach()
