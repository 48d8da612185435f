/* Stands in for MPI's functions, in any process and in front of any MPI. So it knows none of their
 * types, and runs no code until one is called. Only for Open MPI does it then load the tracer.
 *
 * Each has both of its names. A call to MPI_X goes on to the next MPI_X, which may be another
 * tool's. PMPI_X is what Fortran's bindings call, and a tool that is part of the program. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "../preload/libraries.h"

enum { NO_MPI = 16 }; /* an error in every MPI, and MPI_ERR_OTHER in Open MPI */

/* Every parameter is an integer or a pointer, and MPI_Sendrecv has the most. Reading more words
 * than the caller gave does no harm. A tail call might write them, so the build forbids those. */
#define WORDS(type) \
    type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l

typedef int mpi_function(WORDS(uintptr_t));
typedef int traced_function(mpi_function *next, WORDS(uintptr_t));

struct route {
    _Atomic(mpi_function *) next;
    _Atomic(traced_function *) traced;
};

static void *load_tracer(const void *caller)
{
    void *mpi = open_real_library("PMPI_Init", caller);
    if (!mpi || !dlsym(mpi, "ompi_mpi_comm_world"))
        return NULL;
    void *tracer = open_sibling_library("libopscope_mpi_tracer.so");
    bool (*attach)(void *) = tracer ? dlsym(tracer, "opscope_mpi_attach") : NULL;
    if (attach && attach(mpi))
        return tracer;
    dprintf(2, "opscope: MPI's calls are not recorded: %s\n", dlerror());
    return NULL;
}

/* The first call is MPI_Init, which no other thread may race. The library that it finds is never
 * closed, as we keep pointers into it. */
static bool find_route(struct route *route, const char *symbol, const void *caller)
{
    static atomic_bool has_tried;
    static _Atomic(void *) tracer;
    void *library = open_real_library(symbol, caller);
    if (!library) {
        dprintf(2, "opscope: %s was called, but no MPI is loaded: use `opscope run --no-mpi`\n",
                symbol);
        return false;
    }
    if (!atomic_exchange(&has_tried, true))
        tracer = load_tracer(caller);
    char name[64];
    snprintf(name, sizeof name, "opscope_mpi%s", strchr(symbol, '_'));
    route->traced = tracer ? dlsym(tracer, name) : NULL;
    route->next = dlsym(library, symbol);
    dlerror(); /* our misses are not the program's */
    return true;
}

/* The symbol's only version is the library's first, and is not the default. glibc binds ordinary
 * references to such a one, but hides it from dlsym(), with which programs probe for MPI. */
#define HOOK_AS(symbol)                                                               \
    __attribute__((visibility("default"))) int hook_##symbol(WORDS(uintptr_t))        \
    {                                                                                 \
        static struct route route;                                                    \
        if (!route.next && !find_route(&route, #symbol, __builtin_return_address(0))) \
            return NO_MPI;                                                            \
        mpi_function *next = route.next;                                              \
        traced_function *traced = route.traced;                                       \
        return traced ? traced(next, WORDS()) : next(WORDS());                        \
    }                                                                                 \
    __asm__(".symver hook_" #symbol ", " #symbol "@OPSCOPE_MPI");

#define HOOK(name) HOOK_AS(MPI_##name) HOOK_AS(PMPI_##name)

// clang-format off
HOOK(Init) HOOK(Init_thread) HOOK(Finalize) HOOK(Comm_dup) HOOK(Comm_dup_with_info) HOOK(Comm_idup)
HOOK(Comm_split) HOOK(Comm_split_type) HOOK(Comm_create) HOOK(Comm_create_group) HOOK(Comm_free)
HOOK(Comm_disconnect) HOOK(Cart_create) HOOK(Cart_sub) HOOK(Graph_create) HOOK(Dist_graph_create)
HOOK(Dist_graph_create_adjacent) HOOK(Intercomm_create) HOOK(Intercomm_merge)

HOOK(Send) HOOK(Bsend) HOOK(Ssend) HOOK(Rsend) HOOK(Recv) HOOK(Isend) HOOK(Ibsend) HOOK(Issend)
HOOK(Irsend) HOOK(Irecv) HOOK(Send_init) HOOK(Bsend_init) HOOK(Ssend_init) HOOK(Rsend_init)
HOOK(Recv_init) HOOK(Sendrecv) HOOK(Sendrecv_replace) HOOK(Probe) HOOK(Mprobe) HOOK(Improbe)
HOOK(Mrecv) HOOK(Imrecv)

HOOK(Start) HOOK(Startall) HOOK(Cancel) HOOK(Request_free) HOOK(Wait) HOOK(Waitall) HOOK(Waitany)
HOOK(Waitsome) HOOK(Test) HOOK(Testall) HOOK(Testany) HOOK(Testsome)

HOOK(Barrier) HOOK(Ibarrier) HOOK(Bcast) HOOK(Ibcast) HOOK(Reduce) HOOK(Ireduce) HOOK(Allreduce)
HOOK(Iallreduce) HOOK(Scan) HOOK(Iscan) HOOK(Exscan) HOOK(Iexscan) HOOK(Reduce_scatter)
HOOK(Ireduce_scatter) HOOK(Reduce_scatter_block) HOOK(Ireduce_scatter_block) HOOK(Gather)
HOOK(Igather) HOOK(Gatherv) HOOK(Igatherv) HOOK(Scatter) HOOK(Iscatter) HOOK(Scatterv)
HOOK(Iscatterv) HOOK(Allgather) HOOK(Iallgather) HOOK(Allgatherv) HOOK(Iallgatherv) HOOK(Alltoall)
HOOK(Ialltoall) HOOK(Alltoallv) HOOK(Ialltoallv) HOOK(Alltoallw) HOOK(Ialltoallw)
HOOK(Neighbor_allgather) HOOK(Ineighbor_allgather) HOOK(Neighbor_allgatherv)
HOOK(Ineighbor_allgatherv) HOOK(Neighbor_alltoall) HOOK(Ineighbor_alltoall) HOOK(Neighbor_alltoallv)
HOOK(Ineighbor_alltoallv) HOOK(Neighbor_alltoallw) HOOK(Ineighbor_alltoallw)
    // clang-format on
