/* Scenes for four ranks of an MPI job. Build it with mpicc.
 *
 * Usage: mpi_scenes SCENE... Each is a span, and has a communicator of its own, on which errors are
 * returned. What MPI answers goes to the file answers.RANK, to compare with another run's.
 * Give `threads` last. With it, Open MPI 4.1 by itself hangs in `truncated`. */
#include <mpi.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Its model has no MPI_Test, no persistent requests and no call that fails. */
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)

enum { RANKS = 4, ROOM = 64, MANY = 150, THREADS = 3, LATENESS_US = 300 * 1000 };

/* For arguments that MPI must ignore: reading through them would crash. */
static void *volatile nowhere = (void *)8;
#define NO_TYPE ((MPI_Datatype)nowhere)
#define NO_LIST ((const int *)nowhere)

static MPI_Comm comm;
static int rank, next, previous, out[ROOM], in[ROOM];
static FILE *answers;

static void note(const char *call, int result)
{
    fprintf(answers, "%s: %d, with", call, result);
    for (int i = 0; i < ROOM; i++)
        fprintf(answers, " %d", in[i]);
    fputc('\n', answers);
}
#define NOTE(call) note(#call, call)

/* With a request, it is the call's other form that is made. */
#define COLLECTIVE(blocking, immediate, ...)    \
    NOTE(!request ? MPI_##blocking(__VA_ARGS__) \
                  : MPI_##immediate(__VA_ARGS__, request) || MPI_Wait(request, MPI_STATUS_IGNORE))

static const int counts[] = {1, 2, 3, 4}, places[] = {0, 8, 16, 24};
static const int byte_places[] = {0, 32, 64, 96};

static void call_collectives(MPI_Request *request)
{
    const int own = counts[rank], owns[] = {own, own, own, own};
    const MPI_Datatype types[] = {MPI_SHORT, MPI_SHORT, MPI_SHORT, MPI_SHORT};
    COLLECTIVE(Barrier, Ibarrier, comm);
    COLLECTIVE(Bcast, Ibcast, rank == 1 ? out : in, 3, MPI_INT, 1, comm);
    COLLECTIVE(Reduce, Ireduce, out, in, 5, MPI_INT, MPI_SUM, 2, comm);
    COLLECTIVE(Allreduce, Iallreduce, out, in, 7, MPI_SHORT, MPI_MAX, comm);
    COLLECTIVE(Scan, Iscan, out, in, 2, MPI_INT, MPI_SUM, comm);
    COLLECTIVE(Exscan, Iexscan, out, in, 3, MPI_INT, MPI_SUM, comm);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, out, in, 2, MPI_INT, MPI_SUM, comm);
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, out, in, counts, MPI_INT, MPI_SUM, comm);
    COLLECTIVE(Gather, Igather, out, 2, MPI_INT, in, 2, MPI_INT, 3, comm);
    COLLECTIVE(Gatherv, Igatherv, out, own, MPI_INT, in, counts, places, MPI_INT, 3, comm);
    COLLECTIVE(Scatter, Iscatter, out, 3, MPI_INT, in, 3, MPI_INT, 0, comm);
    COLLECTIVE(Scatterv, Iscatterv, out, counts, places, MPI_INT, in, own, MPI_INT, 0, comm);
    COLLECTIVE(Allgather, Iallgather, out, 5, MPI_INT, in, 5, MPI_INT, comm);
    COLLECTIVE(Allgatherv, Iallgatherv, out, own, MPI_INT, in, counts, places, MPI_INT, comm);
    COLLECTIVE(Alltoall, Ialltoall, out, 3, MPI_INT, in, 3, MPI_INT, comm);
    COLLECTIVE(Alltoallv, Ialltoallv, out, owns, places, MPI_INT, in, counts, places, MPI_INT,
               comm);
    COLLECTIVE(Alltoallw, Ialltoallw, out, owns, byte_places, types, in, counts, byte_places, types,
               comm);
}

static void blocking(void)
{
    call_collectives(NULL);
}

static void immediate(void)
{
    call_collectives(&(MPI_Request){0});
}

static void in_place(void)
{
    const int own = counts[rank], twos[] = {2, 2, 2, 2};
    memcpy(in, out, sizeof in);
    NOTE(MPI_Allreduce(MPI_IN_PLACE, in, 3, MPI_INT, MPI_SUM, comm));
    NOTE(MPI_Allgather(MPI_IN_PLACE, 99, NO_TYPE, in, 2, MPI_INT, comm));
    NOTE(MPI_Allgatherv(MPI_IN_PLACE, 99, NO_TYPE, in, counts, places, MPI_INT, comm));
    NOTE(MPI_Alltoall(MPI_IN_PLACE, 99, NO_TYPE, in, 1, MPI_INT, comm));
    NOTE(MPI_Alltoallv(MPI_IN_PLACE, NO_LIST, NO_LIST, NO_TYPE, in, twos, places, MPI_INT, comm));
    if (rank == 1) {
        NOTE(MPI_Gather(MPI_IN_PLACE, 99, NO_TYPE, in, 5, MPI_INT, 1, comm));
        NOTE(MPI_Gatherv(MPI_IN_PLACE, 99, NO_TYPE, in, counts, places, MPI_INT, 1, comm));
        NOTE(MPI_Scatter(out, 2, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, 1, comm));
        NOTE(MPI_Scatterv(out, counts, places, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, 1, comm));
    } else {
        NOTE(MPI_Gather(out, 5, MPI_INT, NULL, 99, NO_TYPE, 1, comm));
        NOTE(MPI_Gatherv(out, own, MPI_INT, NULL, NO_LIST, NO_LIST, NO_TYPE, 1, comm));
        NOTE(MPI_Scatter(NULL, 99, NO_TYPE, in, 2, MPI_INT, 1, comm));
        NOTE(MPI_Scatterv(NULL, NO_LIST, NO_LIST, NO_TYPE, in, own, MPI_INT, 1, comm));
    }
}

static void neighbours(void)
{
    const int twos[] = {2, 2};
    const MPI_Aint wide_places[] = {0, 32};
    const MPI_Datatype types[] = {MPI_SHORT, MPI_SHORT};
    MPI_Request *request = NULL, room;
    MPI_Comm ring;
    MPI_Cart_create(comm, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    for (int form = 0; form < 2; form++, request = &room) {
        COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, out, 3, MPI_INT, in, 3, MPI_INT, ring);
        COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, out, 2, MPI_INT, in, twos, places,
                   MPI_INT, ring);
        COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, out, 3, MPI_INT, in, 3, MPI_INT, ring);
        COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, out, twos, places, MPI_INT, in, twos,
                   places, MPI_INT, ring);
        COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, out, twos, wide_places, types, in, twos,
                   wide_places, types, ring);
    }
    MPI_Comm_free(&ring);
}

static void messages(void)
{
    MPI_Status status;
    MPI_Message found;
    MPI_Datatype spaced;
    MPI_Type_vector(3, 1, 4, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    if (rank == 0) {
        NOTE(MPI_Send(out, 1, MPI_INT, 1, 7, comm));
        NOTE(MPI_Ssend(out, 2, spaced, 1, 7, comm));
        NOTE(MPI_Send(out, 3, MPI_INT, 1, 8, comm));
        NOTE(MPI_Send(out, 4, MPI_INT, 1, 7, comm));
    } else if (rank == 1) {
        NOTE(MPI_Recv(in, ROOM, MPI_INT, 0, 7, comm, MPI_STATUS_IGNORE));
        NOTE(MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 7, comm, MPI_STATUS_IGNORE));
        NOTE(MPI_Recv(in, ROOM, MPI_INT, 0, MPI_ANY_TAG, comm, &status));
        NOTE(status.MPI_TAG);
        NOTE(MPI_Mprobe(0, 7, comm, &found, MPI_STATUS_IGNORE));
        NOTE(MPI_Mrecv(in, ROOM, MPI_INT, &found, MPI_STATUS_IGNORE));
    }
    MPI_Type_free(&spaced);
}

/* A shift along a line, whose ends have nobody beyond them. */
static void shift(void)
{
    int to = next ? next : MPI_PROC_NULL, from = rank ? previous : MPI_PROC_NULL;
    MPI_Request requests[2];
    NOTE(MPI_Sendrecv(out, 2, MPI_INT, to, 1, in, ROOM, MPI_INT, from, 1, comm, MPI_STATUS_IGNORE));
    NOTE(MPI_Sendrecv_replace(in, 3, MPI_INT, to, 1, from, 1, comm, MPI_STATUS_IGNORE));
    MPI_Irecv(in, ROOM, MPI_INT, from, 1, comm, &requests[0]);
    MPI_Isend(out, 4, MPI_INT, to, 1, comm, &requests[1]);
    NOTE(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

static void probes(void)
{
    MPI_Status status;
    for (int count = 1; rank == 0 && count <= 4; count++)
        MPI_Send(out, count, MPI_INT, 1, 5, comm);
    if (rank != 1)
        return;
    NOTE(MPI_Probe(0, 5, comm, MPI_STATUS_IGNORE));
    NOTE(MPI_Recv(in, -1, MPI_INT, 0, 5, comm, MPI_STATUS_IGNORE));
    NOTE(MPI_Recv(in, ROOM, MPI_INT, 0, 5, comm, MPI_STATUS_IGNORE));
    NOTE(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status));
    NOTE(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status));
    NOTE(MPI_Recv(in, ROOM, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, comm, &status));
    NOTE(MPI_Probe(0, 5, comm, &status));
    NOTE(MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 5, comm, &status));
    NOTE(MPI_Recv(in, ROOM, MPI_INT, 0, 5, comm, &status));
}

static void persistent(void)
{
    MPI_Request requests[2];
    MPI_Recv_init(in, ROOM, MPI_INT, previous, 3, comm, &requests[0]);
    MPI_Send_init(out, 6, MPI_INT, next, 3, comm, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        NOTE(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    MPI_Start(&requests[0]);
    MPI_Start(&requests[1]);
    NOTE(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    NOTE(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    NOTE(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)); /* neither is active */
    MPI_Request_free(&requests[0]);
    MPI_Recv_init(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 3, comm, &requests[0]);
    MPI_Startall(2, requests);
    NOTE(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Returns how many it completed. */
static int complete_in_way(int way, MPI_Request *requests, int done)
{
    int flag = 0, count = 0, indices[MANY];
    if (way == 0)
        return MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE), MANY;
    if (way == 1)
        return MPI_Waitany(MANY, requests, indices, MPI_STATUS_IGNORE), 1;
    if (way == 2)
        return MPI_Waitsome(MANY, requests, &count, indices, MPI_STATUSES_IGNORE), count;
    if (way == 3)
        return MPI_Testall(MANY, requests, &flag, MPI_STATUSES_IGNORE), flag * MANY;
    if (way == 4)
        return MPI_Testany(MANY, requests, indices, &flag, MPI_STATUS_IGNORE), flag;
    if (way == 5)
        return MPI_Testsome(MANY, requests, &count, indices, MPI_STATUSES_IGNORE), count;
    return MPI_Test(&requests[done], &flag, MPI_STATUS_IGNORE), flag;
}

static void completions(void)
{
    static int boxes[MANY][ROOM];
    MPI_Request requests[MANY];
    for (int way = 0; way < 7; way++) {
        for (int tag = 0; rank == 0 && tag < MANY; tag++)
            MPI_Send(out, tag % ROOM, MPI_INT, 1, tag, comm);
        for (int tag = 0; rank == 1 && tag < MANY; tag++)
            MPI_Irecv(boxes[tag], ROOM, MPI_INT, MPI_ANY_SOURCE, tag, comm, &requests[tag]);
        for (int done = 0; rank == 1 && done < MANY;)
            done += complete_in_way(way, requests, done);
    }
}

/* A send that was complete at once ends the wait, which so was not for the receive. */
static void either(void)
{
    MPI_Request requests[2];
    int index;
    MPI_Irecv(in, 1, MPI_INT, previous, 0, comm, &requests[0]);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[1]);
    NOTE(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE) + index);
    MPI_Barrier(comm);
    MPI_Send(out, 1, MPI_INT, next, 0, comm);
    NOTE(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
}

static void cancelled(void)
{
    MPI_Request request;
    MPI_Irecv(in, ROOM, MPI_INT, previous, 2, comm, &request);
    NOTE(MPI_Cancel(&request));
    NOTE(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Barrier(comm);
    NOTE(MPI_Sendrecv(out, 1, MPI_INT, next, 2, in, 1, MPI_INT, previous, 2, comm,
                      MPI_STATUS_IGNORE));
}

/* Rank 0 alone makes calls that MPI refuses, and then makes them well. */
static void refused(void)
{
    MPI_Request request;
    MPI_Comm made;
    if (rank == 0) {
        NOTE(MPI_Bcast(in, 1, MPI_INT, RANKS, comm));
        NOTE(MPI_Iallreduce(out, in, 1, MPI_INT, MPI_OP_NULL, comm, &request));
        NOTE(MPI_Comm_dup(comm, NULL));
        NOTE(MPI_Send(out, -1, MPI_INT, next, 0, comm));
        NOTE(MPI_Isend(out, 1, MPI_DATATYPE_NULL, next, 0, comm, &request));
        NOTE(MPI_Recv(in, -1, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE));
        NOTE(MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, MPI_INT, RANKS, 0, comm,
                          MPI_STATUS_IGNORE));
        NOTE(MPI_Barrier(MPI_COMM_NULL));
        NOTE(MPI_Wait(NULL, MPI_STATUS_IGNORE));
        NOTE(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE));
    }
    NOTE(MPI_Bcast(rank ? in : out, 1, MPI_INT, 0, comm));
    NOTE(MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, MPI_INT, previous, 0, comm,
                      MPI_STATUS_IGNORE));
    MPI_Comm_dup(comm, &made);
    MPI_Barrier(made);
    MPI_Comm_free(&made);
}

static void note_error(MPI_Comm *where, int *code, ...) // NOLINT(readability-non-const-parameter)
{
    fprintf(answers, "handler: %d %d\n", *where == comm, *code);
}

static int wait_in_way(int way, MPI_Request *requests)
{
    int result = MPI_SUCCESS, count = 0, indices[2];
    if (way == 0)
        return MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (way == 1)
        return MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    if (way == 2)
        return MPI_Waitany(2, requests, indices, MPI_STATUS_IGNORE);
    if (way == 3)
        return MPI_Wait(requests, MPI_STATUS_IGNORE);
    while (result == MPI_SUCCESS && !count)
        result = way == 4   ? MPI_Testall(2, requests, &count, MPI_STATUSES_IGNORE)
                 : way == 5 ? MPI_Testsome(2, requests, &count, indices, MPI_STATUSES_IGNORE)
                 : way == 6 ? MPI_Testany(2, requests, indices, &count, MPI_STATUS_IGNORE)
                            : MPI_Test(requests, &count, MPI_STATUS_IGNORE);
    return result;
}

/* A message that is too long, beside one that fits. The program ignores every status. */
static void truncated(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    for (int form = 0; form < 8 * 4; form++) {
        int way = form / 4, is_persistent = form & 1, from = form & 2 ? MPI_ANY_SOURCE : previous;
        MPI_Request requests[2];
        MPI_Send(out, 2, MPI_INT, next, 0, comm);
        MPI_Send(out, 1, MPI_INT, next, 1, comm);
        MPI_Sendrecv(out, 0, MPI_INT, next, 2, in, 0, MPI_INT, previous, 2, comm,
                     MPI_STATUS_IGNORE); /* so both have arrived */
        (is_persistent ? MPI_Recv_init : MPI_Irecv)(in, 1, MPI_INT, from, 0, comm, &requests[0]);
        if (is_persistent)
            MPI_Start(&requests[0]);
        MPI_Irecv(in + 8, 1, MPI_INT, from, 1, comm, &requests[1]);
        NOTE(form);
        NOTE(wait_in_way(way, requests));
        NOTE(requests[0] == MPI_REQUEST_NULL);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        if (requests[0] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[0]);
    }
}

static void meet_and_free(MPI_Comm *made)
{
    if (*made == MPI_COMM_NULL)
        return;
    NOTE(MPI_Bcast(in, 1, MPI_INT, 0, *made));
    MPI_Comm_free(made);
}

static void communicators(void)
{
    MPI_Comm made;
    MPI_Group all, some;
    MPI_Request request;
    in[0] = rank;
    for (int round = 0; round < 2; round++) { /* MPI is likely to use the handle again */
        MPI_Comm_dup(comm, &made);
        meet_and_free(&made);
    }
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    meet_and_free(&made);
    MPI_Comm_split(comm, rank % 2, -rank, &made);
    meet_and_free(&made);
    MPI_Comm_split(comm, rank == 2 ? MPI_UNDEFINED : 0, (rank + 1) % RANKS, &made);
    meet_and_free(&made);
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 2, (int[]){2, 1}, &some);
    for (int round = 0; round < 2 && (rank == 1 || rank == 2); round++) {
        MPI_Comm_create_group(comm, some, 0, &made);
        meet_and_free(&made);
    }
    MPI_Group_free(&some);
    MPI_Group_free(&all);
}

/* Ranks 0 and 1 on one side, and 2 and 3 on the other. Rank 3 is the root. */
static void sides(void)
{
    MPI_Comm side, bridge;
    int root = rank < 2 ? 1 : rank == 3 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Comm_split(comm, rank / 2, 0, &side);
    MPI_Intercomm_create(side, 0, comm, rank < 2 ? 2 : 0, 9, &bridge);
    NOTE(MPI_Bcast(rank == 3 ? out : in, 2, MPI_INT, root, bridge));
    NOTE(MPI_Sendrecv_replace(in, 1, MPI_INT, rank % 2, 0, rank % 2, 0, bridge, MPI_STATUS_IGNORE));
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&side);
}

struct worker {
    pthread_t thread;
    MPI_Comm own;
    MPI_Request given; /* the main thread started it */
    int tag, sum;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (int round = 0, got; round < 20; round++) {
        MPI_Request requests[2];
        MPI_Irecv(&got, 1, MPI_INT, previous, worker->tag, comm, &requests[0]);
        MPI_Issend(&round, 1, MPI_INT, next, worker->tag, comm, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(&got, &worker->sum, 1, MPI_INT, MPI_SUM, worker->own);
    }
    MPI_Wait(&worker->given, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].tag = i;
        MPI_Comm_dup(comm, &workers[i].own);
        MPI_Ibarrier(comm, &workers[i].given);
    }
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        NOTE(workers[i].sum);
        MPI_Comm_free(&workers[i].own);
    }
}

/* Rank 2 hears that every other rank is about to block, and only then dawdles. */
static void dawdle(const char *name)
{
    for (int other = 0; rank == 2 && other < RANKS - 1; other++)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 99, comm, MPI_STATUS_IGNORE);
    if (rank != 2) {
        MPI_Send(NULL, 0, MPI_INT, 2, 99, comm);
        return;
    }
    opscope_span span = opscope_begin(opscope_intern("operator", name));
    usleep(LATENESS_US);
    opscope_end(span);
}

static void send_late(const char *name, int tag)
{
    dawdle(name);
    for (int other = 0; rank == 2 && other < RANKS; other++)
        if (other != rank)
            MPI_Send(out, 1, MPI_INT, other, tag, comm);
}

/* The others wait for rank 2 in each of these ways. */
static void late(void)
{
    MPI_Request requests[2];
    int from = rank == 2 ? MPI_PROC_NULL : 2, from_any = rank == 2 ? from : MPI_ANY_SOURCE, index;
    dawdle("before_allreduce");
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
    dawdle("before_iallreduce");
    MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, comm, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Irecv(in, 1, MPI_INT, from, 1, comm, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, from_any, 0, comm, &requests[1]);
    send_late("before_first", 0);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    send_late("before_second", 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    send_late("before_probe", 0);
    MPI_Probe(from_any, 0, comm, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 1, MPI_INT, from, 0, comm, &requests[0]);
    MPI_Waitsome(1, requests, &index, &(int){0}, MPI_STATUSES_IGNORE);
    send_late("before_sendrecv", 0);
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, from, 0, comm,
                 MPI_STATUS_IGNORE);
}

/* Rank 2 dies while the others wait for a message from it, and for a collective. */
static void deserted(void)
{
    MPI_Request requests[2];
    if (rank != 2) {
        MPI_Irecv(in, 1, MPI_INT, 2, 0, comm, &requests[0]);
        MPI_Ibarrier(comm, &requests[1]);
    }
    dawdle("load");
    if (rank == 2)
        raise(SIGKILL);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

#define SCENE(name) {#name, name},
static const struct {
    const char *name;
    void (*play)(void);
} scenes[] = {
    // clang-format off
    SCENE(blocking) SCENE(immediate) SCENE(in_place) SCENE(neighbours) SCENE(messages) SCENE(shift)
    SCENE(probes) SCENE(persistent) SCENE(completions) SCENE(either) SCENE(cancelled) SCENE(refused)
    SCENE(truncated) SCENE(communicators) SCENE(sides) SCENE(threads) SCENE(late) SCENE(deserted)
    // clang-format on
};

static void play(const char *name, void (*scene)(void))
{
    for (int i = 0; i < ROOM; i++)
        out[i] = 100 * rank + i, in[i] = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    opscope_span span = opscope_begin(opscope_intern("scene", name));
    scene();
    opscope_end(span);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    char path[32];
    int level, wanted = strcmp(argv[argc - 1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, wanted, &level);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    snprintf(path, sizeof path, "answers.%d", rank);
    if (level != wanted || !(answers = fopen(path, "we")))
        return 1;
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
            if (strcmp(argv[word], scenes[i].name) == 0)
                play(scenes[i].name, scenes[i].play);
    return fclose(answers) || MPI_Finalize();
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
