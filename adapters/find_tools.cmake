# Finds Intel's ittnotify and NVIDIA's NVTX v3, for the adapters that talk to and stand in for their
# tools. Each of these targets exists only if its files were found:
#
#   tools::itt_headers    ittnotify.h
#   tools::ittnotify      those, and Intel's static library, which loads a collector
#   tools::nvtx_headers   nvtx3/nvToolsExt.h; NVTX v3 has no library
#
# -DITT_INCLUDE_DIR=, -DITT_LIBRARY= and -DNVTX_INCLUDE_DIR= choose a copy.

# A file may have gone since it was found, as when a package is removed.
foreach(found ITT_INCLUDE_DIR ITT_LIBRARY NVTX_INCLUDE_DIR)
  if(${found} AND NOT EXISTS "${${found}}")
    unset(${found} CACHE)
  endif()
endforeach()

# Its own packages, which pip hides from a build, and then wherever else that Python imports from.
function(append_import_folders list python)
  if(EXISTS "${python}")
    set(listing "print(sysconfig.get_path('platlib'), *filter(None, sys.path), sep=';')")
    execute_process(COMMAND ${python} -c "import sys, sysconfig; ${listing}"
                    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(${list} ${${list}} ${folders} PARENT_SCOPE)
  endif()
endfunction()

function(find_itt)
  set(roots)
  foreach(name CONDA_PREFIX VTUNE_PROFILER_DIR)
    if(DEFINED ENV{${name}})
      list(APPEND roots $ENV{${name}} $ENV{${name}}/sdk)
    endif()
  endforeach()
  if(DEFINED ENV{OPSCOPE_DEV_DIR})
    list(APPEND roots $ENV{OPSCOPE_DEV_DIR}/itt)
  endif()
  list(APPEND roots /opt/intel/oneapi/vtune/latest/sdk $ENV{HOME}/intel/oneapi/vtune/latest/sdk)
  find_path(ITT_INCLUDE_DIR ittnotify.h PATHS ${roots} PATH_SUFFIXES include)
  if(ITT_INCLUDE_DIR)
    find_library(ITT_LIBRARY libittnotify.a HINTS ${ITT_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
  endif()
endfunction()

function(find_nvtx)
  if(NVTX_INCLUDE_DIR)
    return()
  endif()
  set(imports)
  append_import_folders(imports "${Python_EXECUTABLE}")
  append_import_folders(imports "$ENV{OPSCOPE_DEV_DIR}/venv/bin/python")
  set(roots)
  foreach(folder ${imports})
    file(GLOB wheels ${folder}/nvidia/cu[0-9]* ${folder}/nvidia/nvtx)
    list(APPEND roots ${wheels})
  endforeach()
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
            HINTS ${roots} $ENV{CUDA_HOME} PATHS $ENV{CONDA_PREFIX} /usr/local/cuda
            PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
endfunction()

find_itt()
find_nvtx()

if(ITT_INCLUDE_DIR AND NOT TARGET tools::itt_headers)
  add_library(tools::itt_headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(tools::itt_headers INTERFACE ${ITT_INCLUDE_DIR})
endif()
if(ITT_INCLUDE_DIR AND ITT_LIBRARY AND NOT TARGET tools::ittnotify)
  add_library(tools::ittnotify INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tools::ittnotify INTERFACE tools::itt_headers ${ITT_LIBRARY}
                        Threads::Threads ${CMAKE_DL_LIBS})
endif()
if(NVTX_INCLUDE_DIR AND NOT TARGET tools::nvtx_headers)
  add_library(tools::nvtx_headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(tools::nvtx_headers INTERFACE ${NVTX_INCLUDE_DIR})
endif()
