# These are not compiled here: the PyTorch shim is built against the user's torch on first use.
set(share ${PROJECT_BINARY_DIR}/share/opscope)
file(MAKE_DIRECTORY ${share})
foreach(folder python/bootstrap python/opscope_adapters pytorch)
  get_filename_component(name ${folder} NAME)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${share}/${name} SYMBOLIC)
  install(DIRECTORY ${folder} DESTINATION share/opscope PATTERN __pycache__ EXCLUDE)
endforeach()

add_library(opscope_ggml MODULE ggml/hooks.c preload/libraries.c)
add_library(opscope_ggml_tracer MODULE ggml/tracer.c ggml/ggml_api.c ggml/layers.c ggml/shapes.c)
add_library(opscope_malloc SHARED malloc/hooks.c malloc/next_allocator.c)
target_compile_options(opscope_ggml_tracer PRIVATE -fexceptions)
target_link_libraries(opscope_ggml_tracer PRIVATE opscope ${CMAKE_DL_LIBS})
target_link_libraries(opscope_malloc PRIVATE opscope Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(opscope_malloc PRIVATE LINKER:-z,now)
set_target_properties(opscope_ggml_tracer opscope_malloc PROPERTIES
                      INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)

# What is preloaded also goes into programs that have no sanitizer, or another.
function(leave_unsanitized target)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endfunction()
leave_unsanitized(opscope_malloc)

# For one that goes into every process of a job, where a symbol or a symbol version that is missing
# would be fatal: a container may have an older glibc, or musl. So it is not linked against ours.
# Before glibc 2.34, dlopen() is in libdl.
include(CheckLinkerFlag)
check_linker_flag(C -l:libdl.so.2 HAVE_LIBDL_SO_2)
function(make_preloadable target)
  leave_unsanitized(${target})
  target_compile_options(${target} PRIVATE -U_FORTIFY_SOURCE -fno-stack-protector -fexceptions)
  target_link_options(${target} PRIVATE -nostdlib LINKER:--no-as-needed)
  target_link_libraries(${target} PRIVATE gcc $<$<BOOL:${HAVE_LIBDL_SO_2}>:-l:libdl.so.2>)
endfunction()
make_preloadable(opscope_ggml)

install(TARGETS opscope_ggml opscope_ggml_tracer opscope_malloc LIBRARY DESTINATION lib)

include(find_tools.cmake)

# Each of these builds only if it finds its runtime's headers.
file(GLOB optional_adapters CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${optional_adapters})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
