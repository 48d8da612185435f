/* A thread's side of the journal: appending records to its own chunk. Begins and ends have a fast
 * path of their own; everything else reserves, fills and commits. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "opscope/opscope.h"
#include "record/journal.h"

/* In the middle of a record, which a signal handler must not touch. No offset is below it. */
enum { PRODUCER_BUSY = 1 };

enum { MAX_CUSTOM_OPERATORS = 8 }; /* open on one thread. Deeper ones rename nothing */

struct open_custom_operator {
    uint64_t key; /* 0 for none */
    opscope_name name;
};

/* A thread's dealings with VTune and Nsight. */
struct tool_thread {
    struct range *innermost; /* of the ranges that only this thread may end */
    uint64_t ordinary_signals;
    uint32_t unrecorded_spans;
    uint32_t foreign_ends_seen;
    int32_t tid;
    bool is_calling;
    bool has_exit_hook;
    bool is_exiting;
};

/* It lives in thread-local storage and holds nothing that the drain needs, so a thread may end at
 * any moment without telling anyone. */
struct producer {
    struct chunk *chunk;
    uint32_t offset;
    uint32_t fast_limit; /* 0 without a chunk, a drain or the CPU's clock; or PRODUCER_BUSY */
    uint64_t end_word;   /* of its next span, but for the owners */
    uint64_t identity;   /* the fork generation above the thread's number; 0 before any chunk */
    bool uses_cpu_counter;
    uint32_t limit; /* beyond it, the chunk is kept for ends */
    const char *name;

    /* Other files' state is here too: finding it any other way may call malloc(). */
    opscope_name memory_scope;
    bool is_in_allocation;
    bool allocates_for_profiler;
    bool is_in_custom_operator; /* which keeps the thread off the fast path */
    struct open_custom_operator custom_operators[MAX_CUSTOM_OPERATORS];
    struct tool_thread tools;
};

/* opaque[0] of a span is its end's word, and opaque[1] its thread's identity, with these flags. */
#define SPAN_IS_COUNTED ((uint64_t)1 << 63)
#define SPAN_IS_CUSTOM ((uint64_t)1 << 62)
#define SPAN_IS_SHOWN ((uint64_t)1 << 61) /* to a tool: the bits below are its range's number */

enum {
    SPAN_RANGE_BITS = 17,
    SPAN_RANGE_SHIFT = 61 - SPAN_RANGE_BITS,
    SPAN_SHOWN_GENERATIONS = 1 << (SPAN_RANGE_SHIFT - 32), /* which leave room for that */
};

static inline uint64_t span_identity(opscope_span span)
{
    int bits = span.opaque[1] & SPAN_IS_SHOWN ? SPAN_RANGE_SHIFT : 61;
    return span.opaque[1] & (((uint64_t)1 << bits) - 1);
}

struct producer *producer_self(void);

static inline bool producer_is_busy(const struct producer *self)
{
    return self->fast_limit == PRODUCER_BUSY;
}

/* Call on a thread that pthread_create() has made. */
void producer_learn_offset(void);

/* Room for `count` records, with the first one stamped. NULL if the event was dropped, which has
 * been counted, or if there is no journal. */
struct record *producer_reserve(struct producer *self, size_t count, unsigned owners, bool is_end);

/* The same without reading the clock. Unless it is stamped, the record follows at once on the
 * thread's one before. */
struct record *producer_reserve_unstamped(struct producer *self, size_t count, unsigned owners,
                                          bool is_end);
void producer_stamp(struct producer *self, struct record *record);

void producer_commit(struct producer *self, size_t count);
void producer_count_drop(unsigned owners);

/* Whether this span began in this process, and so in this journal. */
bool producer_knows(opscope_span span);

/* Whether this thread began the span. If not, it marks the chunk for the drain to search.
 * Call between reserving and committing. */
bool producer_owns(struct producer *self, opscope_span span);

/* Takes `name`, which must last as long as the thread, or until it is replaced. */
void producer_set_name(const char *name);

/* In a forked child. */
void producer_after_fork(void);

/* Where the fast path turns when it cannot go on. In events.c. */
opscope_span producer_begin_slowly(opscope_name name);
void producer_end_slowly(opscope_span span);
