/* The calls that make and free communicators, from MPI_Init to MPI_Finalize. */
#include <stdio.h>
#include <stdlib.h>

#include "requests.h"

static uint64_t mix_variable(uint64_t hash, const char *variable)
{
    for (const char *at = getenv(variable); at && *at; at++)
        hash = mix(hash, (uint8_t)*at);
    return mix(hash, 0);
}

/* From what the launcher gives every rank alike. mpirun's namespaces recur, but its random number
 * does not. Slurm's step counts only without PMIx, as it differs between the nodes of an mpirun. */
static uint64_t identify_job(void)
{
    uint64_t hash = mix_variable(0, "OMPI_MCA_orte_precondition_transports");
    return getenv("PMIX_NAMESPACE")
               ? mix_variable(hash, "PMIX_NAMESPACE")
               : mix_variable(mix_variable(hash, "SLURM_JOB_ID"), "SLURM_STEP_ID");
}

/* A process that starts MPI all alone may be a rank of another kind of job, and stays that. */
static int join_job(opscope_span span, bool is_launched, int result)
{
    int rank = 0, size = 0;
    if (result == MPI_SUCCESS) {
        mpi.is_running = true;
        mpi.Comm_rank(mpi.world, &rank);
        mpi.Comm_size(mpi.world, &size);
    }
    if (size > 1 || (size && is_launched)) {
        uint64_t job = identify_job();
        opscope_set_rank(rank, size);
        snprintf(mpi.rank_text, sizeof mpi.rank_text, "%d", rank);
        groups_add(mpi.world, mpi.world, "world", job);
        groups_add(mpi.self, mpi.self, "self", job + 1);
    }
    opscope_end(span);
    return result;
}

TRACED(Init, (int *argc, char ***argv), (argc, argv))
{
    bool is_launched = getenv("OMPI_COMM_WORLD_SIZE");
    opscope_span span = opscope_begin(CALL(Init));
    return join_job(span, is_launched, next(argc, argv));
}

TRACED(Init_thread, (int *argc, char ***argv, int wanted, int *given), (argc, argv, wanted, given))
{
    bool is_launched = getenv("OMPI_COMM_WORLD_SIZE");
    opscope_span span = opscope_begin(CALL(Init_thread));
    return join_job(span, is_launched, next(argc, argv, wanted, given));
}

/* Not TRACED: the program's own callbacks run within these, and may communicate and free. */
EXPORTED int opscope_mpi_Finalize(__typeof__(PMPI_Finalize) *next)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_begun))
        return next();
    opscope_span span = opscope_begin(CALL(Finalize));
    int result = next();
    mpi.is_running = false;
    opscope_end(span);
    requests_clear();
    return result;
}

EXPORTED int opscope_mpi_Comm_free(__typeof__(PMPI_Comm_free) *next, MPI_Comm *comm)
{
    if (comm && *comm != mpi.world && *comm != mpi.self)
        groups_remove(*comm);
    return next(comm);
}

EXPORTED int opscope_mpi_Comm_disconnect(__typeof__(PMPI_Comm_disconnect) *next, MPI_Comm *comm)
{
    return opscope_mpi_Comm_free(next, comm);
}

static uint64_t origin_in(const struct operation *making)
{
    return mix(making->group->id, (uint64_t)making->sequence);
}

/* Making one is a collective of `comm`. */
#define MAKER(name, maker, parameters, arguments)                               \
    TRACED(name, (MPI_Comm comm, LIST parameters), (comm, LIST arguments))      \
    {                                                                           \
        OPERATION making = operation_of(COMMUNICATION(name), KIND_OTHER, comm); \
        operation_start(&making);                                               \
        int result = next(comm, LIST arguments);                                \
        if (result == MPI_SUCCESS && making.group)                              \
            groups_add(*made, *made, maker, origin_in(&making));                \
        return operation_finish(&making, result, NULL);                         \
    }

// clang-format off
MAKER(Comm_dup, "dup", (MPI_Comm *made), (made))
MAKER(Comm_dup_with_info, "dup", (MPI_Info info, MPI_Comm *made), (info, made))
MAKER(Comm_split, "split", (int color, int key, MPI_Comm *made), (color, key, made))
MAKER(Comm_split_type, "split", (int type, int key, MPI_Info info, MPI_Comm *made),
      (type, key, info, made))
MAKER(Comm_create, "group", (MPI_Group members, MPI_Comm *made), (members, made))
MAKER(Intercomm_merge, "merge", (int is_high, MPI_Comm *made), (is_high, made))
MAKER(Cart_create, "cart",
      (int count, const int *sizes, const int *periods, int reorder, MPI_Comm *made),
      (count, sizes, periods, reorder, made))
MAKER(Cart_sub, "cart", (const int *kept, MPI_Comm *made), (kept, made))
MAKER(Graph_create, "graph",
      (int count, const int *index, const int *edges, int reorder, MPI_Comm *made),
      (count, index, edges, reorder, made))
MAKER(Dist_graph_create, "graph",
      (int count, const int *nodes, const int *degrees, const int *targets, const int *weights,
       MPI_Info info, int reorder, MPI_Comm *made),
      (count, nodes, degrees, targets, weights, info, reorder, made))
MAKER(Dist_graph_create_adjacent, "graph",
      (int in_count, const int *sources, const int *in_weights, int out_count, const int *targets,
       const int *out_weights, MPI_Info info, int reorder, MPI_Comm *made),
      (in_count, sources, in_weights, out_count, targets, out_weights, info, reorder, made))
// clang-format on

/* Open MPI gives the handle at once. */
TRACED(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *handle), (comm, made, handle))
{
    REQUEST request = {.operation = operation_of(COMMUNICATION(Comm_idup), KIND_OTHER, comm)};
    request_start(&request);
    int result = next(comm, made, handle);
    if (result == MPI_SUCCESS && request.operation.group)
        groups_add(*made, comm, "dup", origin_in(&request.operation));
    return request_keep(&request, result, handle);
}

/* Only the new members call it, so it has no number in `comm`. */
TRACED(Comm_create_group, (MPI_Comm comm, MPI_Group members, int tag, MPI_Comm *made),
       (comm, members, tag, made))
{
    OPERATION making = operation_of(COMMUNICATION(Comm_create_group), KIND_NONE, comm);
    operation_start(&making);
    int result = next(comm, members, tag, made);
    if (result == MPI_SUCCESS && making.group)
        groups_add_counted(*made, "group", mix(~making.group->id, (uint64_t)tag));
    return operation_finish(&making, result, NULL);
}

/* The two sides share no parent, and only their leaders need know the bridge and the tag. */
TRACED(Intercomm_create,
       (MPI_Comm comm, int leader, MPI_Comm bridge, int other_leader, int tag, MPI_Comm *made),
       (comm, leader, bridge, other_leader, tag, made))
{
    OPERATION making = operation_of(COMMUNICATION(Intercomm_create), KIND_OTHER, comm);
    operation_start(&making);
    int result = next(comm, leader, bridge, other_leader, tag, made);
    if (result == MPI_SUCCESS)
        groups_add_counted(*made, "inter", 0);
    return operation_finish(&making, result, NULL);
}
