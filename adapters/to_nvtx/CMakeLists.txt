if(NOT TARGET tools::nvtx_headers)
  message(STATUS "NVTX's headers were not found, so Nsight will see nothing of opscope's")
  return()
endif()

add_library(opscope_to_nvtx MODULE bridge.c)
target_include_directories(opscope_to_nvtx PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(opscope_to_nvtx PRIVATE tools::nvtx_headers ${CMAKE_DL_LIBS})
install(TARGETS opscope_to_nvtx LIBRARY DESTINATION lib)
