# LLVM keeps the header among clang's own, where no other compiler looks.
file(GLOB clang_folders /usr/lib/llvm-*/lib/clang/*/include /usr/lib*/clang/*/include
                        /usr/local/lib/clang/*/include)
find_path(OMPT_INCLUDE_DIR omp-tools.h PATHS ${clang_folders} $ENV{CONDA_PREFIX}/include)
if(NOT OMPT_INCLUDE_DIR)
  message(STATUS "omp-tools.h was not found, so OpenMP will not be recorded")
  return()
endif()
# A copy, since its neighbours would hide gcc's <stdatomic.h> and the like.
configure_file(${OMPT_INCLUDE_DIR}/omp-tools.h include/omp-tools.h COPYONLY)

add_library(opscope_openmp MODULE cohort.c depends.c elf_file.c line_table.c objects.c places.c
                                  regions.c tasks.c tool.c)
target_include_directories(opscope_openmp SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(opscope_openmp PRIVATE opscope ${CMAKE_DL_LIBS})
# The runtime closes its tool at exit, while threads may still be in a callback.
target_link_options(opscope_openmp PRIVATE LINKER:-z,nodelete LINKER:-z,now)
set_target_properties(opscope_openmp PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS opscope_openmp LIBRARY DESTINATION lib)
