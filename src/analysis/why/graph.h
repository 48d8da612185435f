/* Jobs and waits, whatever told of them: what a source fills in, and the walk reads.
 *
 * Everything is referred to by its place in an array, and place 0 of each stands for none. */
#pragma once

#include "analysis/why/why.h"
#include "base/hash.h"
#include "event/name_table.h"

#define NEVER INT64_MAX
#define LONG_AGO INT64_MIN
#define NAME_IN_NO_SPAN "(in no span)"

enum item_flag {
    ITEM_WAIT = 1 << 0,
    ITEM_RAN = 1 << 1,        /* a job's run is in the trace */
    ITEM_SUBMITTED = 1 << 2,  /* its submission is */
    ITEM_TIMED = 1 << 3,      /* at least `submitted_ns` is known */
    ITEM_UNFINISHED = 1 << 4, /* it began, and the trace ended first */
    ITEM_POOLED = 1 << 5,     /* its queue is not in order */
    ITEM_CANCELLED = 1 << 6,

    /* from_collectives.c sets these. */
    ITEM_EXCHANGE = 1 << 7, /* its own time is a collective's, once the ranks had come */
    ITEM_STAND_IN = 1 << 8, /* no job of the program's: an exchange, or what a late rank was in */
    ITEM_OPAQUE = 1 << 9,   /* its own time is unknown, for want of another rank's trace */
    ITEM_SEND = 1 << 10,
};

/* A job or a wait. A job with no flags is an id that something named. */
struct item {
    int64_t start_ns;
    int64_t end_ns;
    int64_t submitted_ns;
    int64_t released_ns; /* when `holder` let it go */
    uint32_t name;
    uint32_t worker;  /* where it ran or waited */
    uint32_t process; /* that submitted it, or else that ran it */
    uint32_t queue;   /* labels. A wait has the group that it waits for in `queue` */
    uint32_t device;
    uint32_t caller; /* the name of the span that submitted it */
    uint32_t parent; /* the job or wait around its submission, or around a wait */

    /* What held up a job's start or a wait's end. A source leaves here what came before a job on
     * its thread: the job that ended last, or else the job or wait around it. */
    uint32_t holder;

    uint32_t first_child; /* in `children`: the jobs and waits directly within it, in order */
    uint32_t child_count;
    uint16_t flags;
    uint8_t how;   /* enum why_how, of `holder` */
    uint8_t doubt; /* enum why_doubt, of the time since `released_ns` */
};

/* `item` cannot start, or if it is a wait cannot end, until `after` has ended. */
struct edge {
    uint32_t item;
    uint32_t after;
};

/* A track. */
struct worker {
    uint32_t process;
    uint32_t label;
    uint64_t track_id;
    int64_t tid;
    bool is_device; /* it is a stream's own track, and no thread */
};

struct graph_process {
    int64_t pid;
    uint32_t label;
    struct window window; /* of the waits to explain */
    struct rank rank;
};

/* Jobs of one process that a wait may name together. */
enum group_kind { GROUP_QUEUE, GROUP_DEVICE, GROUP_PROCESS, GROUP_KINDS };

struct group {
    enum group_kind kind;
    uint32_t process;
    uint32_t label;
    bool is_awaited;
};

#define GRAPH_ARRAY(type, name) \
    type *name##s;              \
    size_t name##_count;        \
    size_t name##_capacity

struct graph {
    struct name_table names; /* a label is a name with no category */
    GRAPH_ARRAY(struct item, item);
    GRAPH_ARRAY(struct edge, edge);
    GRAPH_ARRAY(struct worker, worker);
    GRAPH_ARRAY(struct group, group);
    GRAPH_ARRAY(struct window, gap);
    GRAPH_ARRAY(struct why_busy, busy_row);
    struct graph_process *processes;
    size_t process_count;
    size_t process_capacity;
    uint32_t *children;
    size_t child_count;
    size_t child_capacity;
    struct hash_index group_index;
    struct window interval;
    bool out_of_memory;
};

/* Adds a zeroed entry to one of the arrays, and is its place: 0 if there is no memory. */
#define GRAPH_ADD(graph, array, count, capacity) \
    graph_grow(graph, &(array), &(count), &(capacity), sizeof *(array))

uint32_t graph_grow(struct graph *graph, void *array, size_t *count, size_t *capacity, size_t size);

bool graph_init(struct graph *graph);
void graph_free(struct graph *graph);

/* Without memory these set `out_of_memory` and give 0, whose entry is safe to write. */
uint32_t graph_add_item(struct graph *graph);
uint32_t graph_name(struct graph *graph, struct text category, struct text name);
uint32_t graph_label(struct graph *graph, struct text text);
uint32_t graph_group(struct graph *graph, enum group_kind kind, uint32_t process, uint32_t label);
void graph_add_edge(struct graph *graph, uint32_t item, uint32_t after);

/* Makes a wait one for a whole group. */
void graph_await_group(struct graph *graph, uint32_t wait, enum group_kind kind, uint32_t label);

static inline const char *graph_text(const struct graph *graph, uint32_t name)
{
    return graph->names.names[name].name;
}

/* Where a job ran, by its thread. 0 if that has no name. */
uint32_t graph_runner_label(struct graph *graph, const struct item *job);

static inline bool item_is_job(const struct item *item)
{
    return !(item->flags & (ITEM_WAIT | ITEM_STAND_IN)) && item->flags;
}

/* The last child that starts before a moment, or NULL. */
const uint32_t *graph_child_before(const struct graph *graph, const struct item *item,
                                   int64_t time_ns);

/* ---- Once all is read ---- */

/* holders.c: sets each item's holder, and fills in `busy_rows`. */
void graph_find_holders(struct graph *graph);

/* Makes `holder` that of the item `at` if it let go later than the present one. */
void graph_offer(struct graph *graph, uint32_t at, uint32_t holder, enum why_how how);

/* groups.c: the part of that which needs a group's jobs in order. */
void graph_search_groups(struct graph *graph);
