find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC opscope_core opscope ${CMOCKA_LIBRARY})

# Out of bin/, which holds only what is installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_scratch_test name)
  add_test(NAME ${name} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/in_scratch_folder.sh
                                ${CMAKE_CURRENT_BINARY_DIR}/scratch/${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

# An emulated counter moves once a microsecond, which cannot order the events of two threads.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(fine_clock env OPSCOPE_CLOCK=monotonic)
  foreach(name test_api_name_cap test_api_spans)
    add_scratch_test(${name}_by_counter ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${name}>)
  endforeach()
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_scratch_test(${name} ${fine_clock} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${name}>)
endforeach()
