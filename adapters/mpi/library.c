#include "library.h"

#include <dlfcn.h>

struct mpi_library mpi;
_Thread_local bool is_inside_mpi;

/* The program may hold a copy of the object, which is then the one that MPI uses. */
static void *find_object(void *library, const char *name)
{
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(library, name);
}

static bool find_all(void *library)
{
#define FIND(name) (mpi.name = dlsym(library, "PMPI_" #name)) &&
    return MPI_QUERIES(FIND)(mpi.world = find_object(library, "ompi_mpi_comm_world")) &&
           (mpi.self = find_object(library, "ompi_mpi_comm_self")) &&
           (mpi.no_comm = find_object(library, "ompi_mpi_comm_null")) &&
           (mpi.byte = find_object(library, "ompi_mpi_byte")) &&
           (mpi.no_type = find_object(library, "ompi_mpi_datatype_null")) &&
           (mpi.no_request = find_object(library, "ompi_request_null")) &&
           (mpi.done_request = find_object(library, "ompi_request_empty"));
}

bool opscope_mpi_attach(void *library)
{
    int is_running = 0;
    if (!find_all(library))
        return false;
    mpi.Initialized(&is_running); /* through dlsym(), which the hooks do not see */
    mpi.is_running = is_running;
    return true;
}

int64_t bytes_of(int count, MPI_Datatype type)
{
    MPI_Count size = 0;
    int64_t bytes;
    if (mpi.is_running && count > 0 && type && type != mpi.no_type)
        mpi.Type_size_x(type, &size);
    return size < 0 || __builtin_mul_overflow(size, count, &bytes) ? 0 : bytes;
}
