if(SKBUILD) # a wheel holds no examples
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(matrix_demo matrix_demo.c)
target_link_libraries(matrix_demo PRIVATE opscope Threads::Threads m)

add_executable(async_demo async_demo.c)
target_link_libraries(async_demo PRIVATE opscope Threads::Threads)

# Only with the tests, so that a plain build needs no C++ compiler.
if(OPSCOPE_TESTS AND NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX)
  add_executable(job_queue job_queue.cpp)
  set_target_properties(job_queue PROPERTIES CXX_STANDARD 11)
  target_link_libraries(job_queue PRIVATE opscope Threads::Threads)
endif()
