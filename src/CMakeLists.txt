include(CheckCCompilerFlag)

# All that works on traces and journals. The library and the command each take what they use.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
     base/*.c event/*.c format/*.c analysis/*.c render/*.c record/*.c)
list(FILTER core_sources EXCLUDE REGEX "/record/host/[^/]*$")
add_library(opscope_core STATIC ${core_sources})
target_include_directories(opscope_core PUBLIC . ../include)
target_link_libraries(opscope_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# What lives in the profiled program. It has no version in its soname, since a wheel cannot hold
# links and the interface only grows. nodelete keeps it there for its thread and exit handler.
file(GLOB host_sources CONFIGURE_DEPENDS record/host/*.c)
add_library(opscope SHARED ${host_sources})
add_library(opscope::opscope ALIAS opscope)
target_include_directories(opscope PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(opscope PRIVATE opscope_core)
target_link_options(opscope PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(opscope PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Only this file uses TLS descriptors. Before glibc 2.40 their slow path can clobber vector
# registers, so it must keep nothing in them.
check_c_compiler_flag(-mtls-dialect=gnu2 HAVE_TLS_DESCRIPTORS)
if(HAVE_TLS_DESCRIPTORS)
  set_source_files_properties(record/host/producer.c PROPERTIES
                              COMPILE_OPTIONS "-mtls-dialect=gnu2;-mgeneral-regs-only")
endif()

# The report's style sheet and script are compiled into the command.
function(embed_in_page symbol)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/render/html)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE inputs)
  add_custom_command(OUTPUT ${symbol}.c DEPENDS ${inputs} ${folder}/embed.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} "-DINPUTS=${inputs}"
                             -DOUTPUT=${symbol}.c -P ${folder}/embed.cmake)
endfunction()
embed_in_page(page_style page.css)
embed_in_page(page_script common.js table.js flame.js charts.js ranks.js timeline.js start.js)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(opscope_cli ${cli_sources} page_style.c page_script.c)
target_link_libraries(opscope_cli PRIVATE opscope_core)
set_target_properties(opscope_cli PROPERTIES OUTPUT_NAME opscope)

install(TARGETS opscope EXPORT opscope LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS opscope_cli RUNTIME DESTINATION bin)
