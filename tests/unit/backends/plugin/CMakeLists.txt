# These tests use only the public interface, and load real files with dlopen.
add_library(plugin_support OBJECT EXCLUDE_FROM_ALL support/net.cpp)
target_include_directories(plugin_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(plugin_support PUBLIC plait::plait plait_protozero GTest::gtest_main Threads::Threads)
plait_test_settings(plugin_support)

function(plait_test_plugin name source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${name} PRIVATE ${test_optimisation})
endfunction()

plait_test_plugin(mock_plugin mock/mock_plugin.cpp)
add_executable(test_plugins example_test.cpp interface_test.cpp)
target_link_libraries(test_plugins PRIVATE plugin_support)
plait_test_settings(test_plugins)
target_compile_definitions(test_plugins PRIVATE
  PLAIT_EXAMPLE_PLUGIN="$<TARGET_FILE:plait_example>" PLAIT_MOCK_PLUGIN="$<TARGET_FILE:mock_plugin>")
add_dependencies(test_plugins plait_example mock_plugin)
add_test(NAME plugins COMMAND test_plugins --gtest_brief=1)

if(TARGET plait_acl)
  set(acl_copy ${CMAKE_CURRENT_BINARY_DIR}/acl_copy.so)
  add_custom_command(OUTPUT ${acl_copy} DEPENDS plait_acl
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:plait_acl> ${acl_copy})
  plait_test_plugin(careless_plugin "acl/careless.c;${acl_copy}")
  target_compile_definitions(careless_plugin PRIVATE PLAIT_ACL_COPY="${acl_copy}")

  add_executable(test_acl acl/acl_test.cpp acl/random_test.cpp)
  target_link_libraries(test_acl PRIVATE plugin_support)
  plait_test_settings(test_acl)
  target_compile_definitions(test_acl PRIVATE
    PLAIT_ACL_PLUGIN="$<TARGET_FILE:plait_acl>" PLAIT_CARELESS_PLUGIN="$<TARGET_FILE:careless_plugin>")
  add_dependencies(test_acl plait_acl careless_plugin)
  add_test(NAME acl COMMAND test_acl --gtest_brief=1)
endif()
