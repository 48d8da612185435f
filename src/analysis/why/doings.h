/* What each thread of a rank was in at each moment, for when another rank turns out to have waited
 * for it. That is known only at the end, so it is all put aside, on disk if need be. */
#pragma once

#include "analysis/why/graph.h"
#include "base/spool.h"
#include "event/span_stacks.h"

struct doings {
    struct graph *graph;
    struct span_stacks stacks;
    struct doer *doers; /* by worker */
    size_t doer_capacity;
    uint32_t outside; /* the name of the time in no span */

    struct buffer batch;
    int64_t batch_ns; /* where its last entry ended */
    struct spool spool;
    GRAPH_ARRAY(uint64_t, place);

    struct periods {
        GRAPH_ARRAY(struct period, period);
    } awaited;
};

void doings_init(struct doings *doings, struct graph *graph);
void doings_free(struct doings *doings);

/* Takes each begin, span and abandon. `name` is the graph's, and is needed only of a begin. */
void doings_follow(struct doings *doings, const struct stream *stream, const struct track *track,
                   uint32_t worker, const struct event *event, uint32_t name);
void doings_end_track(struct doings *doings, const struct stream *stream, const struct track *track,
                      uint32_t worker);

/* How many spans other than collectives began on it. */
uint64_t doings_count(const struct doings *doings, uint32_t worker);

/* The item that stands for a thread, and that is to explain `window`. */
uint32_t doings_await(struct doings *doings, uint32_t worker, uint32_t rank, struct window window);

/* Gives those items their children: the thread's waits, and its spans. Beyond `max_items` in the
 * graph, unless that is 0, spans are not told apart. */
void doings_finish(struct doings *doings, size_t max_items);
