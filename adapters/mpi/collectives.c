/* Collectives, and the bytes of each. MPI ignores some arguments on some ranks, and with
 * MPI_IN_PLACE: those may be garbage, and are never read. */
#include "requests.h"

static int64_t sum_of(const int *counts, int size, MPI_Datatype type)
{
    int64_t total = 0;
    for (int i = 0; counts && i < size; i++)
        total += counts[i] > 0 ? counts[i] : 0;
    return total ? total * bytes_of(1, type) : 0;
}

static int64_t sum_of_typed(const int *counts, int size, const MPI_Datatype *types)
{
    int64_t total = 0;
    for (int i = 0; counts && types && i < size; i++)
        total += bytes_of(counts[i], types[i]);
    return total;
}

static int64_t own_part(const struct group *group, const int *counts, MPI_Datatype type)
{
    return counts ? bytes_of(counts[group->rank], type) : 0;
}

/* With uneven sizes, each needs all the others only if none is empty. All have the same list. */
static enum kind if_none_is_empty(enum kind kind, const int *counts, int size)
{
    for (int i = 0; counts && i < size; i++)
        if (counts[i] <= 0)
            return KIND_OTHER;
    return kind;
}

static bool is_root(const struct group *group, int root)
{
    return root == (group->members.is_inter ? MPI_ROOT : group->rank);
}

static void describe(struct operation *operation, enum kind kind, int64_t bytes, int root)
{
    const struct group *group = operation->group;
    operation->kind = kind;
    operation->bytes = bytes;
    operation->peer =
        root == MPI_ROOT ? group->world_rank : members_world_rank(&group->members, root);
}

/* `kind` and `bytes` are expressions of the parameters and `group`. On the root's side of an
 * inter-communicator, the others give MPI_PROC_NULL and take no part. */
#define DESCRIBE(operation, name, kind, bytes, root)                   \
    (operation) = operation_of(COMMUNICATION(name), KIND_OTHER, comm); \
    const struct group *group = (operation).group;                     \
    if (group)                                                         \
    describe(&(operation), kind, (root) == MPI_PROC_NULL ? 0 : (bytes), root)

#define COLLECTIVE(blocking, immediate, shape, root, kind, bytes)                              \
    TRACED(blocking, (shape##_PARAMETERS), (shape##_ARGUMENTS))                                \
    {                                                                                          \
        OPERATION operation = {0};                                                             \
        DESCRIBE(operation, blocking, kind, bytes, root);                                      \
        operation_start(&operation);                                                           \
        return operation_finish(&operation, next(shape##_ARGUMENTS), NULL);                    \
    }                                                                                          \
    TRACED(immediate, (shape##_PARAMETERS, MPI_Request * handle), (shape##_ARGUMENTS, handle)) \
    {                                                                                          \
        REQUEST request = {0};                                                                 \
        DESCRIBE(request.operation, immediate, kind, bytes, root);                             \
        request_start(&request);                                                               \
        return request_keep(&request, next(shape##_ARGUMENTS, handle), handle);                \
    }

/* What a rank sends is `out`, and what it gets is `in`. */
#define OUT const void *out, int out_count, MPI_Datatype out_type
#define IN void *in, int in_count, MPI_Datatype in_type
#define OUT_V const void *out, const int *out_counts, const int *out_at, MPI_Datatype out_type
#define IN_V void *in, const int *in_counts, const int *in_at, MPI_Datatype in_type
#define OUT_BYTES bytes_of(out_count, out_type)
#define IN_BYTES bytes_of(in_count, in_type)
#define IS_IN_PLACE (out == MPI_IN_PLACE)
#define PEERS (group->members.peer_count)
#define LOCALS (group->members.local_count)
#define NEIGHBOURS (group->neighbour_count)

#define BARRIER_PARAMETERS MPI_Comm comm
#define BARRIER_ARGUMENTS comm
COLLECTIVE(Barrier, Ibarrier, BARRIER, NOT_GIVEN, KIND_BARRIER, 0)

#define BCAST_PARAMETERS IN, int root, MPI_Comm comm
#define BCAST_ARGUMENTS in, in_count, in_type, root, comm
COLLECTIVE(Bcast, Ibcast, BCAST, root, KIND_BROADCAST, IN_BYTES)

#define REDUCE_PARAMETERS const void *out, IN, MPI_Op op, int root, MPI_Comm comm
#define REDUCE_ARGUMENTS out, in, in_count, in_type, op, root, comm
COLLECTIVE(Reduce, Ireduce, REDUCE, root, KIND_REDUCE, IN_BYTES)

#define FOLD_PARAMETERS const void *out, IN, MPI_Op op, MPI_Comm comm
#define FOLD_ARGUMENTS out, in, in_count, in_type, op, comm
COLLECTIVE(Allreduce, Iallreduce, FOLD, NOT_GIVEN, KIND_ALL_REDUCE, IN_BYTES)
COLLECTIVE(Scan, Iscan, FOLD, NOT_GIVEN, KIND_OTHER, IN_BYTES)
COLLECTIVE(Exscan, Iexscan, FOLD, NOT_GIVEN, KIND_OTHER, IN_BYTES)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, FOLD, NOT_GIVEN, KIND_REDUCE_SCATTER,
           (IN_BYTES * LOCALS))

#define FOLD_V_PARAMETERS \
    const void *out, void *in, const int *counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm
#define FOLD_V_ARGUMENTS out, in, counts, type, op, comm
COLLECTIVE(Reduce_scatter, Ireduce_scatter, FOLD_V, NOT_GIVEN,
           if_none_is_empty(KIND_REDUCE_SCATTER, counts, LOCALS), sum_of(counts, LOCALS, type))

#define ROOTED_PARAMETERS OUT, IN, int root, MPI_Comm comm
#define ROOTED_ARGUMENTS out, out_count, out_type, in, in_count, in_type, root, comm
COLLECTIVE(Gather, Igather, ROOTED, root, KIND_GATHER,
           root == MPI_ROOT ? IN_BYTES * PEERS
           : IS_IN_PLACE    ? IN_BYTES
                            : OUT_BYTES)
COLLECTIVE(Scatter, Iscatter, ROOTED, root, KIND_SCATTER,
           is_root(group, root) ? OUT_BYTES *PEERS : IN_BYTES)

#define GATHER_V_PARAMETERS OUT, IN_V, int root, MPI_Comm comm
#define GATHER_V_ARGUMENTS out, out_count, out_type, in, in_counts, in_at, in_type, root, comm
COLLECTIVE(Gatherv, Igatherv, GATHER_V, root, KIND_OTHER,
           root == MPI_ROOT ? sum_of(in_counts, PEERS, in_type)
           : IS_IN_PLACE    ? own_part(group, in_counts, in_type)
                            : OUT_BYTES)

#define SCATTER_V_PARAMETERS OUT_V, IN, int root, MPI_Comm comm
#define SCATTER_V_ARGUMENTS out, out_counts, out_at, out_type, in, in_count, in_type, root, comm
COLLECTIVE(Scatterv, Iscatterv, SCATTER_V, root, KIND_OTHER,
           is_root(group, root) ? sum_of(out_counts, PEERS, out_type) : IN_BYTES)

#define EVEN_PARAMETERS OUT, IN, MPI_Comm comm
#define EVEN_ARGUMENTS out, out_count, out_type, in, in_count, in_type, comm
COLLECTIVE(Allgather, Iallgather, EVEN, NOT_GIVEN, KIND_ALL_GATHER,
           IS_IN_PLACE ? IN_BYTES : OUT_BYTES)
COLLECTIVE(Alltoall, Ialltoall, EVEN, NOT_GIVEN, KIND_ALL_TO_ALL,
           (IS_IN_PLACE ? IN_BYTES : OUT_BYTES) * PEERS)
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, EVEN, NOT_GIVEN, KIND_OTHER, OUT_BYTES)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, EVEN, NOT_GIVEN, KIND_OTHER,
           (OUT_BYTES * NEIGHBOURS))

#define IN_UNEVEN_PARAMETERS OUT, IN_V, MPI_Comm comm
#define IN_UNEVEN_ARGUMENTS out, out_count, out_type, in, in_counts, in_at, in_type, comm
COLLECTIVE(Allgatherv, Iallgatherv, IN_UNEVEN, NOT_GIVEN,
           if_none_is_empty(KIND_ALL_GATHER, in_counts, PEERS),
           IS_IN_PLACE ? own_part(group, in_counts, in_type) : OUT_BYTES)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, IN_UNEVEN, NOT_GIVEN, KIND_OTHER, OUT_BYTES)

#define UNEVEN_PARAMETERS OUT_V, IN_V, MPI_Comm comm
#define UNEVEN_ARGUMENTS out, out_counts, out_at, out_type, in, in_counts, in_at, in_type, comm
COLLECTIVE(Alltoallv, Ialltoallv, UNEVEN, NOT_GIVEN, KIND_OTHER,
           IS_IN_PLACE ? sum_of(in_counts, PEERS, in_type) : sum_of(out_counts, PEERS, out_type))
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, UNEVEN, NOT_GIVEN, KIND_OTHER,
           sum_of(out_counts, NEIGHBOURS, out_type))

#define TYPED(offset)                                                                            \
    const void *out, const int *out_counts, const offset *out_at, const MPI_Datatype *out_types, \
        void *in, const int *in_counts, const offset *in_at, const MPI_Datatype *in_types,       \
        MPI_Comm comm
#define TYPED_PARAMETERS TYPED(int)
#define TYPED_ARGUMENTS out, out_counts, out_at, out_types, in, in_counts, in_at, in_types, comm
COLLECTIVE(Alltoallw, Ialltoallw, TYPED, NOT_GIVEN, KIND_OTHER,
           IS_IN_PLACE ? sum_of_typed(in_counts, PEERS, in_types)
                       : sum_of_typed(out_counts, PEERS, out_types))

#define WIDE_PARAMETERS TYPED(MPI_Aint)
#define WIDE_ARGUMENTS TYPED_ARGUMENTS
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, WIDE, NOT_GIVEN, KIND_OTHER,
           sum_of_typed(out_counts, NEIGHBOURS, out_types))
