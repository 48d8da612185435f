add_executable(bench_spans bench_spans.c)
target_link_libraries(bench_spans PRIVATE opscope Threads::Threads)
target_include_directories(bench_spans PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(bench_spans PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(bench_why_jobs bench_why_jobs.c)
target_link_libraries(bench_why_jobs PRIVATE opscope)
set_target_properties(bench_why_jobs PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${CMAKE_CURRENT_BINARY_DIR})
