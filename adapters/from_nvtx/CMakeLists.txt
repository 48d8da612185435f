if(NOT TARGET tools::nvtx_headers)
  message(STATUS "nvtx3/nvToolsExt.h was not found, so NVTX's annotations will not be recorded")
  return()
endif()

include(../annotations/annotations.cmake)
add_annotation_adapter(opscope_from_nvtx tools::nvtx_headers bare_extensions.c core.c domains.c
                       injection.c threads.c)

if(EXISTS ${NVTX_INCLUDE_DIR}/nvtx3/nvToolsExtCounters.h)
  target_sources(opscope_from_nvtx PRIVATE extensions.c schemas.c)
  target_compile_definitions(opscope_from_nvtx PRIVATE HAVE_NVTX_EXTENSIONS)
else()
  message(STATUS "NVTX's headers are older than its counters and structured payloads")
endif()
