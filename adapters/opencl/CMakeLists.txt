find_path(OPENCL_LAYER_INCLUDE_DIR CL/cl_layer.h)
if(NOT OPENCL_LAYER_INCLUDE_DIR)
  message(STATUS "CL/cl_layer.h was not found, so OpenCL will not be recorded")
  return()
endif()

add_library(opscope_opencl MODULE calls.c clock.c commands.c devices.c enqueue.c layer.c memory.c
                                  queues.c)
target_include_directories(opscope_opencl SYSTEM PRIVATE ${OPENCL_LAYER_INCLUDE_DIR})
target_link_libraries(opscope_opencl PRIVATE opscope Threads::Threads ${CMAKE_DL_LIBS})
# The runtime keeps pointers to our callbacks.
target_link_options(opscope_opencl PRIVATE LINKER:-z,nodelete)
set_target_properties(opscope_opencl PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS opscope_opencl LIBRARY DESTINATION lib)
