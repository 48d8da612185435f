/* The spans that are open on each track at each event, for a sink that must know what an event
 * happened within. The stream's own list is of no use for that: it is as the whole batch left it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "event/stream.h"

/* The first member of the sink's own entry. */
struct stacked_span {
    uint64_t id;
    int64_t start_ns;
    uint32_t name;
    bool has_ended;
};

/* Set `entry_size`, and zero the rest. Any change to a track's stack may move its entries. */
struct span_stacks {
    size_t entry_size;
    struct span_stack *tracks;
    size_t capacity;
};

/* For an EVENT_BEGIN. The sink's part of the entry is zero. NULL if there is no memory. */
void *span_stacks_push(struct span_stacks *stacks, const struct track *track,
                       const struct event *begin);

/* The entry for an EVENT_SPAN or an EVENT_ABANDON, or NULL if it has none. */
void *span_stacks_find(const struct span_stacks *stacks, const struct track *track,
                       const struct event *end);
void span_stacks_remove(struct span_stacks *stacks, const struct track *track, void *entry);

/* The open span that began last, or NULL. */
void *span_stacks_top(const struct span_stacks *stacks, const struct track *track);

/* Leaves it empty, and ready for another stream. */
void span_stacks_free(struct span_stacks *stacks);
