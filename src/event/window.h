/* A filter between a source and a sink that passes on one interval of each stream.
 *
 * A span that straddles an edge is clipped to it, and self times are worked out again from what is
 * left. A counter that had a value before the interval gets a sample of it at the start. */
#pragma once

#include <stdbool.h>

#include "event/relay.h"
#include "event/span_stacks.h"

/* It holds `from_ns`, but not `to_ns`. */
struct window {
    int64_t from_ns;
    int64_t to_ns;
};

static inline bool window_holds(struct window window, int64_t time_ns)
{
    return window.from_ns <= time_ns && time_ns < window.to_ns;
}

/* Asked once for each stream, in their order, when its process is known. */
typedef struct window window_chooser(void *context, const struct stream *stream);

struct window_filter {
    struct sink sink; /* for the source */
    struct relay relay;
    window_chooser *choose;
    void *context;

    /* The chooser may set this. A span that began before the interval is then left out, unless it
     * lasts until here. */
    int64_t earlier_must_reach_ns;

    struct window window;
    struct span_stacks earlier;   /* open, and not yet known to reach the interval */
    struct last_sample *counters; /* by name */
    size_t counter_capacity;
};

void window_filter_init(struct window_filter *filter, window_chooser *choose, void *context,
                        struct sink *next);
void window_filter_free(struct window_filter *filter);
