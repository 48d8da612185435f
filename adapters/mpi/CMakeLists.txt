file(GLOB open_mpi_folders /usr/lib/*/openmpi/include /usr/include/openmpi*)
find_program(MPI_COMPILER mpicc)
get_filename_component(mpi_programs "${MPI_COMPILER}" DIRECTORY)
find_path(OPEN_MPI_INCLUDE_DIR mpi.h HINTS ${mpi_programs}/../include PATHS ${open_mpi_folders})
if(OPEN_MPI_INCLUDE_DIR)
  file(STRINGS ${OPEN_MPI_INCLUDE_DIR}/mpi.h is_open_mpi REGEX "^#define OPEN_MPI ")
endif()
if(NOT is_open_mpi)
  message(STATUS "Open MPI's mpi.h was not found, so MPI will not be recorded")
  return()
endif()

# Neither is linked against MPI: the process has its own.
add_library(opscope_mpi MODULE hooks.c ../preload/libraries.c)
make_preloadable(opscope_mpi)
target_compile_options(opscope_mpi PRIVATE -fno-optimize-sibling-calls)
target_link_options(opscope_mpi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hooks.map)

add_library(opscope_mpi_tracer MODULE collectives.c communicators.c completions.c groups.c library.c
                                      map.c members.c messages.c operation.c requests.c)
target_include_directories(opscope_mpi_tracer SYSTEM PRIVATE ${OPEN_MPI_INCLUDE_DIR})
target_compile_options(opscope_mpi_tracer PRIVATE -fexceptions)
target_link_libraries(opscope_mpi_tracer PRIVATE opscope Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(opscope_mpi_tracer PROPERTIES
                      INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS opscope_mpi opscope_mpi_tracer LIBRARY DESTINATION lib)
