/* A filter between a source and a sink that passes on one interval of each stream.
 *
 * As in a recording that was on only then, a span is kept if it began in the interval. One that
 * outlasts the interval is cut at its end, so that no self time gains what dropped children took.
 * What is kept goes through a stream of the filter's own, so any sink can take it. */
#pragma once

#include <stdbool.h>

#include "event/sink.h"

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
    struct sink *next;
    window_chooser *choose;
    void *context;
    bool out_of_memory;

    struct window window;
    struct stream *out;    /* NULL between streams */
    struct track **tracks; /* those of `out`, by the slot of the source's */
    size_t track_capacity;
};

void window_filter_init(struct window_filter *filter, window_chooser *choose, void *context,
                        struct sink *next);
void window_filter_free(struct window_filter *filter);
