# Each folder is an object library, plait_<folder>, so that a test can link only the layers that it needs.
add_library(plait_internal INTERFACE)
target_include_directories(plait_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plait_internal INTERFACE plait_fmt Threads::Threads)
plait_precompile(plait_headers)

# Linking a layer brings its objects and those of the layers that it names.
function(plait_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  # kernels/CMakeLists.txt compiles these once for each instruction set.
  list(FILTER sources EXCLUDE REGEX "/kernels/simd/")
  add_library(plait_${name} OBJECT ${sources})
  target_link_libraries(plait_${name} PUBLIC plait_internal ${ARGN})
  plait_use_precompiled(plait_${name} plait_headers)
  target_sources(plait_${name} INTERFACE $<TARGET_OBJECTS:plait_${name}>)
endfunction()

plait_layer(base base plait_json)
plait_layer(tensor tensor plait_base)
plait_layer(function function plait_tensor)
plait_layer(engine engine plait_base)
plait_layer(graph graph plait_tensor)
plait_layer(ops ops plait_graph plait_function plait_re2 plait_utf8proc)
plait_layer(onnx onnx plait_ops plait_protozero)
plait_layer(passes passes plait_ops)
plait_layer(kernels kernels plait_engine)
add_subdirectory(kernels)
plait_layer(device device plait_tensor plait_engine)
plait_layer(backends backends/common plait_device plait_ops)
plait_layer(cpu backends/cpu plait_backends plait_kernels)
plait_layer(gpu backends/gpu plait_backends plait_opencl_headers ${CMAKE_DL_LIBS})
add_subdirectory(backends/gpu)
plait_layer(plugin backends/plugin plait_backends)
plait_layer(plan plan plait_backends plait_passes)
plait_layer(generate generate plait_ops)
plait_layer(api api plait_generate plait_plan plait_cpu plait_gpu plait_plugin plait_passes plait_onnx plait_json plait_dlpack)

# Plain loops that choose between floats are vectorised only if a comparison or conversion may be done in vain. The
# flags change no value, but they need a precompiled header of their own.
plait_precompile(plait_cpu_headers)
plait_use_precompiled(plait_cpu plait_cpu_headers)
foreach(target plait_cpu plait_cpu_headers)
  target_compile_options(${target} PRIVATE -fno-trapping-math -fno-math-errno)
endforeach()
