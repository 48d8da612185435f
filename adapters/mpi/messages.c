/* Point-to-point calls. */
#include "requests.h"

static struct operation message_of(opscope_name name, enum kind kind, int64_t bytes, int peer,
                                   int tag, MPI_Comm comm)
{
    if (peer == MPI_PROC_NULL)
        return operation_of(name, KIND_NONE, NULL);
    struct operation message = operation_of(name, kind, comm);
    message.bytes = bytes;
    message.peer = message.group ? members_world_rank(&message.group->members, peer) : NOT_GIVEN;
    message.tag = tag;
    return message;
}

#define PARAMETERS(qualifier) \
    qualifier void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define ARGUMENTS data, count, type, peer, tag, comm
#define MESSAGE(name, kind) \
    message_of(COMMUNICATION(name), kind, bytes_of(count, type), peer, tag, comm)

#define REQUESTS(immediate, persistent, kind, qualifier)                                   \
    TRACED(immediate, (PARAMETERS(qualifier), MPI_Request * handle), (ARGUMENTS, handle))  \
    {                                                                                      \
        REQUEST request = {.operation = MESSAGE(immediate, kind)};                         \
        request_start(&request);                                                           \
        return request_keep(&request, next(ARGUMENTS, handle), handle);                    \
    }                                                                                      \
    TRACED(persistent, (PARAMETERS(qualifier), MPI_Request * handle), (ARGUMENTS, handle)) \
    {                                                                                      \
        REQUEST request = {MESSAGE(persistent, kind), .is_persistent = true};              \
        return request_keep(&request, next(ARGUMENTS, handle), handle);                    \
    }

#define SENDS(blocking, immediate)                             \
    TRACED(blocking, (PARAMETERS(const)), (ARGUMENTS))         \
    {                                                          \
        OPERATION send = MESSAGE(blocking, KIND_SEND);         \
        operation_start(&send);                                \
        return operation_finish(&send, next(ARGUMENTS), NULL); \
    }                                                          \
    REQUESTS(immediate, blocking##_init, KIND_SEND, const)

SENDS(Send, Isend)
SENDS(Bsend, Ibsend)
SENDS(Ssend, Issend)
SENDS(Rsend, Irsend)
REQUESTS(Irecv, Recv_init, KIND_RECEIVE, )

/* The status tells who sent it and how much, so we need one even if the program does not. */
#define OR_OWN(status) ((status) ? (status) : &(MPI_Status){0})

TRACED(Recv, (PARAMETERS(), MPI_Status *status), (ARGUMENTS, status))
{
    OPERATION receive = MESSAGE(Recv, KIND_RECEIVE);
    status = OR_OWN(status);
    operation_start(&receive);
    return operation_finish(&receive, next(ARGUMENTS, status), status);
}

/* An exchange is a receive, within a job for its send. So the call is one wait and not two. */
static void start_exchange(struct operation *receive, struct request *send)
{
    request_start(send);
    operation_start(receive);
}

static int finish_exchange(struct operation *receive, struct request *send, int result,
                           const MPI_Status *status)
{
    operation_finish(receive, result, status);
    request_close(send, result == MPI_ERR_TRUNCATE ? MPI_SUCCESS : result);
    return result;
}

#define SEND_OF(name, count, type)                                                              \
    message_of(NAME_IN("collective", "MPI_" #name " (send)"), KIND_SEND, bytes_of(count, type), \
               to, to_tag, comm)

#define EXCHANGE_ARGUMENTS out, out_count, out_type, to, to_tag, ARGUMENTS, status
TRACED(Sendrecv,
       (const void *out, int out_count, MPI_Datatype out_type, int to, int to_tag, PARAMETERS(),
        MPI_Status *status),
       (EXCHANGE_ARGUMENTS))
{
    OPERATION receive = MESSAGE(Sendrecv, KIND_RECEIVE);
    REQUEST send = {.operation = SEND_OF(Sendrecv, out_count, out_type)};
    status = OR_OWN(status);
    start_exchange(&receive, &send);
    return finish_exchange(&receive, &send, next(EXCHANGE_ARGUMENTS), status);
}

#define REPLACE_ARGUMENTS data, count, type, to, to_tag, peer, tag, comm, status
TRACED(Sendrecv_replace,
       (void *data, int count, MPI_Datatype type, int to, int to_tag, int peer, int tag,
        MPI_Comm comm, MPI_Status *status),
       (REPLACE_ARGUMENTS))
{
    OPERATION receive = MESSAGE(Sendrecv_replace, KIND_RECEIVE);
    REQUEST send = {.operation = SEND_OF(Sendrecv_replace, count, type)};
    status = OR_OWN(status);
    start_exchange(&receive, &send);
    return finish_exchange(&receive, &send, next(REPLACE_ARGUMENTS), status);
}

/* It is the probe that waits for the sender, so it takes the number of the receive that follows. */
TRACED(Probe, (int peer, int tag, MPI_Comm comm, MPI_Status *status), (peer, tag, comm, status))
{
    OPERATION probe = message_of(COMMUNICATION(Probe), KIND_RECEIVE, NOT_GIVEN, peer, tag, comm);
    probe.is_probe = true;
    status = OR_OWN(status);
    operation_start(&probe);
    return operation_finish(&probe, next(peer, tag, comm, status), status);
}

/* A matching probe takes its message out of the queue, so it is the receive. */
TRACED(Mprobe, (int peer, int tag, MPI_Comm comm, MPI_Message *found, MPI_Status *status),
       (peer, tag, comm, found, status))
{
    OPERATION receive = message_of(COMMUNICATION(Mprobe), KIND_RECEIVE, NOT_GIVEN, peer, tag, comm);
    status = OR_OWN(status);
    operation_start(&receive);
    return operation_finish(&receive, next(peer, tag, comm, found, status), status);
}

TRACED(Improbe,
       (int peer, int tag, MPI_Comm comm, int *flag, MPI_Message *found, MPI_Status *status),
       (peer, tag, comm, flag, found, status))
{
    status = OR_OWN(status);
    int result = next(peer, tag, comm, flag, found, status);
    if (result != MPI_SUCCESS || !*flag)
        return result;
    OPERATION receive =
        message_of(COMMUNICATION(Improbe), KIND_RECEIVE, NOT_GIVEN, peer, tag, comm);
    operation_start(&receive);
    return operation_finish(&receive, result, status);
}

TRACED(Mrecv, (void *data, int count, MPI_Datatype type, MPI_Message *found, MPI_Status *status),
       (data, count, type, found, status))
{
    OPERATION copy = operation_of(COMMUNICATION(Mrecv), KIND_FETCH, NULL);
    operation_start(&copy);
    return operation_finish(&copy, next(data, count, type, found, status), NULL);
}

TRACED(Imrecv, (void *data, int count, MPI_Datatype type, MPI_Message *found, MPI_Request *handle),
       (data, count, type, found, handle))
{
    REQUEST request = {.operation = operation_of(COMMUNICATION(Imrecv), KIND_FETCH, NULL)};
    request_start(&request);
    return request_keep(&request, next(data, count, type, found, handle), handle);
}
