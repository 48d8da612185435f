/* The process's own Open MPI, and how the tracer stands in for its functions. */
#pragma once

#include <mpi.h>
#include <opscope/adapter.h>
#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))

/* All are local: the tracer never communicates, since other ranks may not have it. */
// clang-format off
#define MPI_QUERIES(X)                                                                           \
    X(Cartdim_get) X(Comm_group) X(Comm_rank) X(Comm_remote_group) X(Comm_size)                  \
    X(Comm_test_inter) X(Dist_graph_neighbors_count) X(Get_elements_x) X(Graph_neighbors_count)  \
    X(Group_free) X(Group_size) X(Group_translate_ranks) X(Initialized) X(Request_get_status)    \
    X(Test_cancelled) X(Topo_test) X(Type_size_x)
// clang-format on

/* Use these for MPI_COMM_WORLD and its like: they are addresses in a library that is not linked. */
extern struct mpi_library {
#define DECLARE(name) __typeof__(PMPI_##name) *(name);
    MPI_QUERIES(DECLARE)
#undef DECLARE
    MPI_Comm world, self, no_comm;
    MPI_Datatype byte, no_type;
    MPI_Request no_request;
    MPI_Request done_request; /* shared by all that were complete at once */
    bool is_running;          /* from MPI_Init to MPI_Finalize: else a query ends the process */
    char rank_text[16];       /* in the world, or empty if the process is no rank */
} mpi;

/* For the hooks. On false, dlerror() says why. */
EXPORTED bool opscope_mpi_attach(void *library);

/* 0 for what MPI would refuse, so that it is the program's call that fails and not ours. */
int64_t bytes_of(int count, MPI_Datatype type);

static inline opscope_name intern_once(_Atomic opscope_name *cache, const char *category,
                                       const char *text)
{
    if (!*cache)
        *cache = opscope_intern(category, text);
    return *cache;
}

#define NAME_IN(category, text)              \
    ({                                       \
        static _Atomic opscope_name cache;   \
        intern_once(&cache, category, text); \
    })
#define KEY(text) NAME_IN("", text)
#define COMMUNICATION(name) NAME_IN("collective", "MPI_" #name)
#define CALL(name) NAME_IN("mpi", "MPI_" #name)

/* Set during a traced call: what MPI or another tool calls meanwhile is not the program's. */
extern _Thread_local bool is_inside_mpi;

static inline void leave_mpi(bool **flag)
{
    **flag = false;
}

/* Runs at the variable's end, even if the program's error handler throws. */
#define ENDED_BY(function) __attribute__((cleanup(function)))

#define LIST(...) __VA_ARGS__

/* Heads the body that the hooks run in place of MPI_name, which has the real one as `next`. */
#define TRACED(name, parameters, arguments)                                         \
    static int trace_##name(__typeof__(PMPI_##name) *next, LIST parameters);        \
    EXPORTED int opscope_mpi_##name(__typeof__(PMPI_##name) *next, LIST parameters) \
    {                                                                               \
        if (is_inside_mpi)                                                          \
            return next(LIST arguments);                                            \
        ENDED_BY(leave_mpi) bool *inside = &is_inside_mpi;                          \
        *inside = true;                                                             \
        return trace_##name(next, LIST arguments);                                  \
    }                                                                               \
    static int trace_##name(__typeof__(PMPI_##name) *next, LIST parameters)
