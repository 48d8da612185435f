add_executable(bench_spans bench_spans.c)
target_link_libraries(bench_spans PRIVATE opscope Threads::Threads)
target_include_directories(bench_spans PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(bench_spans PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(bench_why_jobs bench_why_jobs.c)
target_link_libraries(bench_why_jobs PRIVATE opscope)
set_target_properties(bench_why_jobs PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${CMAKE_CURRENT_BINARY_DIR})

add_executable(bench_annotations bench_annotations.c)
target_link_libraries(bench_annotations PRIVATE opscope ${CMAKE_DL_LIBS})
set_target_properties(bench_annotations PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${CMAKE_CURRENT_BINARY_DIR})
if(TARGET tools::ittnotify)
  target_link_libraries(bench_annotations PRIVATE tools::ittnotify)
  target_compile_definitions(bench_annotations PRIVATE HAVE_ITT)
endif()
if(TARGET tools::nvtx_headers)
  target_link_libraries(bench_annotations PRIVATE tools::nvtx_headers)
  target_compile_definitions(bench_annotations PRIVATE HAVE_NVTX)
endif()
