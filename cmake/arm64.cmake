# Toolchain file: cross-builds for arm64 with Debian's g++-aarch64-linux-gnu, and runs tests under qemu-user.
# That compiler searches /usr/include last, which is where it finds the header-only dependencies.
if(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL aarch64)
  return()  # An Arm machine builds and runs them natively.
endif()
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# A processor with every matrix instruction. Emulating pointer authentication would be slow.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,pauth=off,sve=off,sme=off -L /usr/aarch64-linux-gnu)
