if(NOT TARGET tools::itt_headers)
  message(STATUS "ittnotify.h was not found, so ITT's annotations will not be recorded")
  return()
endif()

include(../annotations/annotations.cmake)
add_annotation_adapter(opscope_from_itt tools::itt_headers clocks.c collector.c control.c
                       counters.c events.c frames.c handles.c metadata.c tasks.c timed.c)
