#include "operation.h"

#include <stdio.h>

static const char *const kind_names[] = {[KIND_BARRIER] = "barrier",
                                         [KIND_ALL_REDUCE] = "all_reduce",
                                         [KIND_ALL_GATHER] = "all_gather",
                                         [KIND_REDUCE_SCATTER] = "reduce_scatter",
                                         [KIND_ALL_TO_ALL] = "all_to_all",
                                         [KIND_BROADCAST] = "broadcast",
                                         [KIND_SCATTER] = "scatter",
                                         [KIND_REDUCE] = "reduce",
                                         [KIND_GATHER] = "gather",
                                         [KIND_OTHER] = "other",
                                         [KIND_SEND] = "send",
                                         [KIND_RECEIVE] = "receive"};

struct operation operation_of(opscope_name name, enum kind kind, MPI_Comm comm)
{
    return (struct operation){name,      kind,      groups_find(comm),      NOT_GIVEN,
                              NOT_GIVEN, NOT_GIVEN, .sequence = NO_SEQUENCE};
}

static bool is_message(const struct operation *operation)
{
    return operation->kind == KIND_SEND || operation->kind == KIND_RECEIVE;
}

static int64_t count_message(const struct operation *message, int peer, int tag, int change)
{
    if (peer < 0 || tag < 0)
        return NO_SEQUENCE;
    uint64_t key = (uint64_t)peer << 32 | (uint64_t)tag << 1 | (message->kind == KIND_SEND);
    return group_count(message->group, key + 1, change);
}

static void put_if_known(opscope_span span, opscope_name key, int64_t value)
{
    if (value >= 0)
        opscope_arg_int(span, key, value);
}

static void put_meeting(opscope_span span, enum kind kind, const char *group, const char *ranks)
{
    if (kind != KIND_NONE)
        opscope_arg_string(span, KEY("collective"), kind_names[kind]);
    opscope_arg_string(span, KEY("group"), group);
    if (ranks)
        opscope_arg_string(span, KEY("group_ranks"), ranks);
}

static void put_numbers(opscope_span span, int64_t sequence, int64_t bytes, int peer, int tag)
{
    put_if_known(span, KEY("sequence"), sequence);
    put_if_known(span, KEY("bytes"), bytes);
    put_if_known(span, KEY("peer"), peer);
    put_if_known(span, KEY("tag"), tag);
}

void operation_enter(struct operation *operation, opscope_span span)
{
    struct group *group = operation->group;
    operation->span = span;
    if (group && is_message(operation))
        operation->sequence = count_message(operation, operation->peer, operation->tag, 1);
    else if (group && operation->kind != KIND_NONE)
        operation->sequence = group->collective_count++;
    if (!span.opaque[0])
        return;
    if (group) {
        /* Across an inter-communicator, a member need not wait for those of its own side. */
        bool is_plain =
            !group->members.is_inter || operation->kind == KIND_NONE || is_message(operation);
        put_meeting(span, is_plain ? operation->kind : KIND_OTHER, group->name,
                    group->members.text);
    }
    put_numbers(span, operation->sequence, operation->bytes, operation->peer, operation->tag);
}

/* It met nobody, so its number goes to the next. Arguments cannot be taken back, only changed. */
static void withdraw(struct operation *message)
{
    char rank[16];
    if (message->sequence != NO_SEQUENCE)
        count_message(message, message->peer, message->tag, -1);
    snprintf(rank, sizeof rank, "%d", message->group->world_rank);
    put_meeting(message->span, KIND_OTHER, "cancelled", rank);
    opscope_arg_int(message->span, KEY("sequence"), NO_SEQUENCE);
    opscope_arg_int(message->span, KEY("bytes"), 0);
}

static void learn_from(struct operation *receive, const MPI_Status *status)
{
    MPI_Count bytes = NOT_GIVEN;
    if (receive->span.opaque[0])
        mpi.Get_elements_x(status, mpi.byte, &bytes);
    if (receive->group && operation_has_wildcard(receive)) {
        int peer = members_world_rank(&receive->group->members, status->MPI_SOURCE);
        put_numbers(receive->span, count_message(receive, peer, status->MPI_TAG, 1), bytes, peer,
                    status->MPI_TAG);
    } else if (bytes != receive->bytes) {
        put_if_known(receive->span, KEY("bytes"), bytes);
    }
}

void operation_leave(struct operation *operation, int result, const MPI_Status *status)
{
    if (result != MPI_SUCCESS)
        opscope_arg_bool(operation->span, KEY("failed"), true);
    /* A message that was too long has been matched all the same. */
    if (!status || !is_message(operation) || (result != MPI_SUCCESS && result != MPI_ERR_TRUNCATE))
        return;
    int is_cancelled = 0;
    mpi.Test_cancelled(status, &is_cancelled);
    if (is_cancelled && operation->group)
        withdraw(operation);
    else if (operation->kind == KIND_RECEIVE)
        learn_from(operation, status);
}

void operation_start(struct operation *operation)
{
    operation_enter(operation, opscope_begin(operation->name));
}

int operation_finish(struct operation *operation, int result, const MPI_Status *status)
{
    operation_leave(operation, result, status);
    opscope_end(operation->span);
    group_release(operation->group);
    return result;
}
