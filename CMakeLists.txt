cmake_minimum_required(VERSION 3.18)

file(STRINGS include/opscope/opscope.h version_line REGEX "^#define OPSCOPE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(opscope VERSION ${version} LANGUAGES C)

option(OPSCOPE_TESTS "Build the C tests, which need cmocka and a C++ compiler" OFF)
option(OPSCOPE_BENCH "Build the benchmarks" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>)
if(OPSCOPE_SANITIZE)
  add_compile_options(-g -fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OPSCOPE_SANITIZE})
endif()

# The build tree, an installed prefix and the Python package all have the same layout
# (bin, lib, include, share/opscope), so the command finds the rest from its own path.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
# adapter.h goes too, for the PyTorch shim, which is compiled where it is used.
install(DIRECTORY include/ DESTINATION include PATTERN bridge.h EXCLUDE PATTERN columns.h EXCLUDE)

find_package(Threads REQUIRED)

add_subdirectory(src)
add_subdirectory(adapters)
add_subdirectory(python)
add_subdirectory(packaging)
add_subdirectory(examples)
if(OPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
if(OPSCOPE_BENCH)
  add_subdirectory(bench)
endif()
