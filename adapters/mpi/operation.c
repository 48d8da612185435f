#include "operation.h"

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

static int64_t count_message(const struct operation *message, int peer, int tag,
                             enum count_step step)
{
    if (peer < 0 || tag < 0)
        return NO_SEQUENCE;
    uint64_t key = (uint64_t)peer << 32 | (uint64_t)tag << 1 | (message->kind == KIND_SEND);
    return group_count(message->group, key + 1, step);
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

static int64_t take_number(const struct operation *message, int peer, int tag)
{
    return count_message(message, peer, tag, message->is_probe ? COUNT_PROBE : COUNT_TAKE);
}

/* It meets nobody, so it gets a group of its own: arguments cannot be taken back, only changed. */
static void set_apart(opscope_span span, const char *reason)
{
    put_meeting(span, KIND_OTHER, reason, mpi.rank_text);
    opscope_arg_int(span, KEY("sequence"), NO_SEQUENCE);
    opscope_arg_int(span, KEY("bytes"), 0);
}

void operation_enter(struct operation *operation, opscope_span span)
{
    struct group *group = operation->group;
    operation->span = span;
    if (group && is_message(operation))
        operation->sequence = take_number(operation, operation->peer, operation->tag);
    else if (group && operation->kind != KIND_NONE)
        operation->sequence = group->collective_count++;
    if (!span.opaque[0])
        return;
    if (operation->sequence == TAKEN_BY_PROBE ||
        (operation->kind == KIND_FETCH && mpi.rank_text[0])) {
        set_apart(span, "probed");
        return;
    }
    if (group) {
        /* Across an inter-communicator, a member need not wait for those of its own side. */
        bool is_plain =
            !group->members.is_inter || operation->kind == KIND_NONE || is_message(operation);
        put_meeting(span, is_plain ? operation->kind : KIND_OTHER, group->name,
                    group->members.text);
    }
    put_numbers(span, operation->sequence, operation->bytes, operation->peer, operation->tag);
}

/* The other ranks know nothing of it, so its number goes to the next. */
static void withdraw(struct operation *operation, const char *reason)
{
    if (operation->sequence == TAKEN_BY_PROBE && !operation->is_probe)
        count_message(operation, operation->peer, operation->tag, COUNT_PROBE_AGAIN);
    else if (operation->sequence >= 0 && is_message(operation))
        count_message(operation, operation->peer, operation->tag, COUNT_GIVE_BACK);
    else if (operation->sequence >= 0)
        operation->group->collective_count--;
    set_apart(operation->span, reason);
}

static void learn_from(struct operation *receive, const MPI_Status *status)
{
    MPI_Count bytes = NOT_GIVEN;
    if (receive->span.opaque[0])
        mpi.Get_elements_x(status, mpi.byte, &bytes);
    if (receive->group && operation_has_wildcard(receive)) {
        int peer = members_world_rank(&receive->group->members, status->MPI_SOURCE);
        int64_t sequence = take_number(receive, peer, status->MPI_TAG);
        if (sequence == TAKEN_BY_PROBE)
            set_apart(receive->span, "probed");
        else
            put_numbers(receive->span, sequence, bytes, peer, status->MPI_TAG);
    } else if (bytes != receive->bytes && receive->sequence != TAKEN_BY_PROBE) {
        put_if_known(receive->span, KEY("bytes"), bytes);
    }
}

/* These classes are those of a bad argument, which MPI finds before it does anything. */
static bool is_refusal(int result)
{
    return result >= MPI_ERR_BUFFER && result <= MPI_ERR_ARG;
}

void operation_leave(struct operation *operation, int result, const MPI_Status *status)
{
    if (is_refusal(result) && operation->group) {
        withdraw(operation, "refused"); /* not `failed`, which says that a meeting broke up */
        return;
    }
    if (result != MPI_SUCCESS)
        opscope_arg_bool(operation->span, KEY("failed"), true);
    /* A message that was too long has been matched all the same. */
    if (!status || !is_message(operation) || (result != MPI_SUCCESS && result != MPI_ERR_TRUNCATE))
        return;
    int is_cancelled = 0;
    mpi.Test_cancelled(status, &is_cancelled);
    if (is_cancelled && operation->group)
        withdraw(operation, "cancelled");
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
    operation->span = (opscope_span){{0}};
    operation->group = NULL;
    return result;
}

void operation_abandon(struct operation *operation)
{
    if (operation->span.opaque[0] || operation->group)
        operation_finish(operation, MPI_ERR_OTHER, NULL);
}
