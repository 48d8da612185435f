/* Spans with the arguments of event/collective.h. from_jobs.c makes each a wait or a job. This
 * matches them between ranks, and says who held each up. */
#pragma once

#include "analysis/ranks/gather.h"
#include "analysis/why/doings.h"
#include "analysis/why/source.h"

/* It must not move. */
struct collective_source {
    struct graph *graph;
    struct rank_set set;
    struct gatherer *gatherer; /* the reading gives it every event. NULL if there is no memory */
    struct doings doings;
    GRAPH_ARRAY(struct collective_record, record);
    size_t ranked_count; /* of the records, those of streams that are over */
    GRAPH_ARRAY(struct member, member);
};

void collective_source_init(struct collective_source *source, struct graph *graph);
void collective_source_free(struct collective_source *source);

/* `item` is the wait or the job that the span has become. */
void collective_source_add(struct collective_source *source, const struct source_span *span,
                           uint32_t item);
void collective_source_end_stream(struct collective_source *source, const struct stream *stream,
                                  uint32_t process);

/* After graph_find_holders(), which knows nothing of other ranks. `max_items` may be 0. */
void collective_source_link(struct collective_source *source, size_t max_items);
