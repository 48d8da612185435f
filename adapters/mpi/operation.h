/* One rank's part in a collective or a message, as the span that docs/collectives.md specifies. */
#pragma once

#include "groups.h"

enum kind {
    KIND_NONE,  /* it meets nobody, as a message to MPI_PROC_NULL */
    KIND_FETCH, /* of a message that a matching probe has found */
    KIND_BARRIER,
    KIND_ALL_REDUCE,
    KIND_ALL_GATHER,
    KIND_REDUCE_SCATTER,
    KIND_ALL_TO_ALL,
    KIND_BROADCAST,
    KIND_SCATTER,
    KIND_REDUCE,
    KIND_GATHER,
    KIND_OTHER,
    KIND_SEND,
    KIND_RECEIVE
};

enum { NOT_GIVEN = -1 };

struct operation {
    opscope_name name;
    enum kind kind;
    struct group *group; /* its reference, or NULL: then the span has only its bytes */
    int64_t bytes;
    /* Each of these three is negative if there is none, or it is not known. */
    int peer; /* in the world */
    int tag;
    int64_t sequence;
    opscope_span span;
    bool is_probe; /* a receive that leaves its message for the next */
};

struct operation operation_of(opscope_name name, enum kind kind, MPI_Comm comm);

/* Counts it, even while nothing is recorded, and gives `span` its arguments. */
void operation_enter(struct operation *operation, opscope_span span);

/* Adds what only its end tells. `status` may be NULL. The caller ends the span. */
void operation_leave(struct operation *operation, int result, const MPI_Status *status);

/* The whole of a call that blocks. Finishing releases the group, and returns `result`. */
void operation_start(struct operation *operation);
int operation_finish(struct operation *operation, int result, const MPI_Status *status);

/* Finishes it as failed, unless it has been finished. */
void operation_abandon(struct operation *operation);
#define OPERATION ENDED_BY(operation_abandon) struct operation

static inline bool operation_has_wildcard(const struct operation *operation)
{
    return operation->kind == KIND_RECEIVE && (operation->peer < 0 || operation->tag < 0);
}
