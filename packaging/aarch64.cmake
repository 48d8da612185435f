# Cross-compiles for aarch64 with Debian's tools, and runs the tests under qemu-user:
#
#   scripts/setup aarch64
#   cmake -B build/aarch64 -DCMAKE_TOOLCHAIN_FILE=packaging/aarch64.cmake -DOPSCOPE_TESTS=ON
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

if(DEFINED ENV{OPSCOPE_DEV_DIR})
  set(unpacked $ENV{OPSCOPE_DEV_DIR}/aarch64)
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(unpacked $ENV{XDG_CACHE_HOME}/opscope-dev/aarch64)
else()
  set(unpacked $ENV{HOME}/.cache/opscope-dev/aarch64)
endif()

set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu ${unpacked})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu
    -E LD_LIBRARY_PATH=${unpacked}/usr/lib/aarch64-linux-gnu:${unpacked}/lib/aarch64-linux-gnu
    CACHE STRING "What runs the tests")
