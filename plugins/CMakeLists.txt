# Plug-ins see plait's public headers and nothing else of it.
set(PLAIT_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(example)
if(PLAIT_ACL_ROOT)
  add_subdirectory(acl)
endif()
