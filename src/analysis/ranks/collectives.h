/* All that the analyses of a job keep of its traces: for each process with a rank, its collectives,
 * its steps, and what it did between them.
 *
 * A process's summary depends on no other process, so summaries merge by being put together, in
 * any order. Its times are by its own host's clock. gather.h fills a set, and match.h matches it.
 */
#pragma once

#include "event/collective.h"
#include "event/stream.h"
#include "event/window.h"

enum { NO_SEQUENCE = -1, NO_PEER = -1, UNKNOWN_BYTES = -1 };

enum collective_flag {
    COLLECTIVE_BLOCKS = 1 << 0,     /* its thread did nothing else meanwhile */
    COLLECTIVE_UNFINISHED = 1 << 1, /* the rank never left it: `exit_ns` is where the trace ends */
    COLLECTIVE_FAILED = 1 << 2,
    COLLECTIVE_FLAGS = 1 << 3,
};

/* One rank's part in a collective or a message. */
struct collective {
    int64_t enter_ns;
    int64_t exit_ns;
    struct window idle; /* the longest part of that in which the rank did not get on with work */
    int64_t away_ns;    /* from its entry until it counts as arrived. 0 until progress.h sets it */
    int64_t sequence;
    int64_t bytes;
    uint32_t name;
    uint32_t group; /* also a name, whose category is the list of members */
    int32_t peer;
    int32_t tag;
    uint32_t activities_at; /* where the stretch that it ends starts in its process's activities */
    uint8_t kind;
    uint8_t flags;
};

struct rank_step {
    int64_t number;
    int64_t end_ns;
};

/* How the time from a process's first step or collective to its last was spent. */
struct time_shares {
    int64_t total_ns;
    int64_t compute_ns;
    int64_t communication_ns;
    int64_t overlap_ns; /* counted in both of those */
};

/* torch.profiler's host and devices, which it writes as several processes, are one here. */
struct rank_process {
    struct rank rank;
    uint32_t host; /* a name, which is "" if the trace has none */
    int64_t pid;
    struct window recorded;
    int64_t dropped;
    bool is_damaged;

    struct collective *collectives; /* in the order of their entries */
    size_t collective_count;
    struct rank_step *steps; /* in order */
    size_t step_count;
    int64_t first_step_ns; /* where the first starts */

    /* For each stretch between two entries, what took a fair part of it: a varint for the name plus
     * one, and one for its nanoseconds. A zero ends the stretch. */
    struct buffer activities;
    struct time_shares shares;

    uint32_t last_span; /* the innermost that is unfinished, or the last to end, or NO_NAME */
    bool is_in_last_span;
};

struct rank_set {
    struct name_table names;
    struct rank_process *processes;
    size_t process_count;
    size_t process_capacity;
    bool has_unplaced_damage; /* something was lost, and its rank is not known */
    bool out_of_memory;
};

void rank_set_init(struct rank_set *set);
void rank_set_free(struct rank_set *set);

/* Takes what the process owns, even on failure. */
void rank_set_add(struct rank_set *set, struct rank_process *process);
void rank_process_free(struct rank_process *process);

/* Gives back spare room, which matters in a job of a thousand. */
void rank_process_shrink(struct rank_process *process);

/* By rank, then by time: the same whatever the order in which they were added. */
void rank_set_sort(struct rank_set *set);

/* NO_NAME if there is no memory, which the set remembers. */
uint32_t rank_set_name(struct rank_set *set, struct text category, struct text name);

static inline const char *rank_set_text(const struct rank_set *set, uint32_t name)
{
    return set->names.names[name].name;
}

/* By their texts, as their numbers depend on the order of reading. */
int rank_set_compare_names(const struct rank_set *set, uint32_t a, uint32_t b);

/* Passes each of a process's moments through `map`, which must keep their order, and keep them from
 * 0 to EVENT_TIME_LIMIT_NS. */
void rank_process_retime(struct rank_process *process, int64_t (*map)(void *context, int64_t ns),
                         void *context);

static inline int64_t collective_arrival_ns(const struct collective *collective)
{
    return collective->enter_ns + collective->away_ns;
}

static inline bool collective_is_message(const struct collective *collective)
{
    return collective->kind == COLLECTIVE_SEND || collective->kind == COLLECTIVE_RECEIVE;
}

static inline bool collective_is_complete(const struct collective *collective)
{
    return !(collective->flags & (COLLECTIVE_UNFINISHED | COLLECTIVE_FAILED));
}

/* It cannot have been completed before every member had entered it. */
static inline bool collective_needs_all(const struct collective *collective)
{
    return collective->kind == COLLECTIVE_BARRIER ||
           (collective->kind <= COLLECTIVE_ALL_TO_ALL && collective->bytes != 0);
}

/* Whether a rank's entry is needed by all those parts for which the next function is true. */
bool collective_is_needed(const struct collective *collective, uint32_t rank);
bool collective_needs_others(const struct collective *collective, uint32_t rank);

/* Whether a list such as "0-3,8,16-1024:16" has a rank. An empty list is the whole job. */
bool members_include(const char *members, uint32_t rank);

/* Of a list that is not empty. */
uint64_t members_count(const char *members);
