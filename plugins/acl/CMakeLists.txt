# The plug-in for the Arm Compute Library 20.08. PLAIT_ACL_ROOT is / where libarm-compute-dev is installed, or
# the folder that scripts/fetch_acl.sh has unpacked it in.
set(acl_libraries ${PLAIT_ACL_ROOT}/usr/lib/aarch64-linux-gnu)
if(NOT EXISTS ${acl_libraries}/libarm_compute.so)
  message(FATAL_ERROR "${acl_libraries}/libarm_compute.so was not found. Run: scripts/fetch_acl.sh ${PLAIT_ACL_ROOT}")
endif()

add_library(plait_acl MODULE plugin.cpp node.cpp network.cpp products.cpp pooling.cpp simple_layers.cpp)
target_include_directories(plait_acl PRIVATE ${PLAIT_INCLUDE_DIR})
target_include_directories(plait_acl SYSTEM PRIVATE ${PLAIT_ACL_ROOT}/usr/include/aarch64-linux-gnu)
target_link_libraries(plait_acl PRIVATE ${acl_libraries}/libarm_compute.so ${acl_libraries}/libarm_compute_core.so)
target_link_options(plait_acl PRIVATE LINKER:--no-undefined)
# The library's headers use `requires` as a name.
set_target_properties(plait_acl PROPERTIES CXX_STANDARD 17)
# It only configures the library's functions, and this builds much sooner.
target_compile_options(plait_acl PRIVATE -O1)
