# One test program per folder, linked with the layers that it needs.
find_package(GTest REQUIRED)

function(plait_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(PLAIT_SANITIZE MATCHES "thread")
    # ThreadSanitizer cannot follow a child that starts threads.
    list(FILTER sources EXCLUDE REGEX "fork_test")
  endif()
  if(NOT sources)
    return()
  endif()
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(test_${folder} PRIVATE ${ARGN} GTest::gtest_main)
  # Tests are large and not timed: a light optimisation builds them much sooner.
  target_compile_options(test_${folder} PRIVATE -O1)
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
endfunction()

plait_tests(engine plait_engine)
add_test(NAME engine_serial COMMAND test_engine --gtest_brief=1 --gtest_filter=Engine.*:RandomGraphs.*)
set_tests_properties(engine_serial PROPERTIES ENVIRONMENT PLAIT_ENGINE=serial)
plait_tests(graph plait_ops)
plait_tests(ops plait_ops)
plait_tests(onnx plait_onnx)
plait_tests(passes plait_passes plait_onnx)
target_compile_definitions(test_passes PRIVATE PLAIT_EXPORTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/exports")
plait_tests(backends plait_plan plait_cpu plait_passes)
plait_tests(plan plait_plan plait_cpu plait_passes)
plait_tests(api plait_api plait_protozero plait_dlpack)
# Shows that the C headers are C.
target_sources(test_api PRIVATE api/c_client.c)
target_compile_definitions(test_api PRIVATE PLAIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
