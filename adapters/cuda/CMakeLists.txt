# Only CUPTI's headers are needed: the library is found when a program first uses CUDA.
include(CheckCSourceCompiles)

# Takes these folders if no earlier ones served and they hold all that cupti.h includes.
function(try_cupti_headers)
  if(OPSCOPE_CUPTI_HEADERS)
    return()
  endif()
  foreach(folder ${ARGN})
    if(IS_DIRECTORY ${folder})
      list(APPEND CMAKE_REQUIRED_INCLUDES ${folder})
    endif()
  endforeach()
  find_file(header cupti.h PATHS ${CMAKE_REQUIRED_INCLUDES} NO_DEFAULT_PATH)
  if(header)
    set(CMAKE_REQUIRED_QUIET ON)
    check_c_source_compiles("#include <cupti.h>
      _Static_assert(CUPTI_API_VERSION >= 19, \"CUDA 12\"); int main(void) { return 0; }" compiles)
    if(compiles)
      set(OPSCOPE_CUPTI_HEADERS ${CMAKE_REQUIRED_INCLUDES} CACHE STRING "CUPTI's and CUDA's headers")
    endif()
  endif()
  unset(header CACHE)
  unset(compiles CACHE)
endfunction()

function(try_toolkit root)
  if(root)
    try_cupti_headers(${root}/extras/CUPTI/include ${root}/include
                      ${root}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  endif()
endfunction()

# NVIDIA's wheels, as PyTorch installs them, leave crt/ to those of the compiler or to Triton's.
function(try_wheels python)
  if(OPSCOPE_CUPTI_HEADERS OR NOT EXISTS "${python}")
    return()
  endif()
  execute_process(COMMAND ${python} -c "import sysconfig; print(sysconfig.get_path('platlib'))"
                  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB joint ${packages}/nvidia/cu[0-9]*/include)
  set(wheels ${packages}/nvidia)
  try_cupti_headers(${joint} ${wheels}/cuda_cupti/include ${wheels}/cuda_runtime/include
                    ${wheels}/cuda_nvcc/include ${packages}/triton/backends/nvidia/include)
endfunction()

# A folder may have gone since it was found.
foreach(folder ${OPSCOPE_CUPTI_HEADERS})
  if(NOT IS_DIRECTORY ${folder})
    unset(OPSCOPE_CUPTI_HEADERS CACHE)
  endif()
endforeach()

try_toolkit("$ENV{CUDA_HOME}")
try_wheels("${Python_EXECUTABLE}")
try_wheels("$ENV{OPSCOPE_DEV_DIR}/venv/bin/python")
try_toolkit(/usr/local/cuda)
if(NOT OPSCOPE_CUPTI_HEADERS)
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    try_cupti_headers(${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include ${CUDAToolkit_INCLUDE_DIRS})
  endif()
endif()
if(NOT OPSCOPE_CUPTI_HEADERS)
  message(STATUS "CUPTI's headers were not found, so CUDA will not be recorded")
  return()
endif()

add_library(opscope_cuda MODULE activity.c blocks.c call_table.c calls.c cupti_library.c
            injection.c kernel_names.c launches.c ordering.c record_buffers.c)
target_include_directories(opscope_cuda SYSTEM PRIVATE ${OPSCOPE_CUPTI_HEADERS})
target_link_libraries(opscope_cuda PRIVATE opscope Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(opscope_cuda PRIVATE LINKER:-z,nodelete LINKER:-z,now)
set_target_properties(opscope_cuda PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS opscope_cuda LIBRARY DESTINATION lib)
