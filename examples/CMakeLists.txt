add_executable(load_and_run load_and_run.cpp)
target_link_libraries(load_and_run PRIVATE plait::plait)
add_executable(load_and_run_c load_and_run.c)
target_link_libraries(load_and_run_c PRIVATE plait::plait)

add_test(NAME cpp_example_classifies_a_three
         COMMAND load_and_run ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx)
set_tests_properties(cpp_example_classifies_a_three PROPERTIES PASS_REGULAR_EXPRESSION "^digit 3,")
