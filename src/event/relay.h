/* What filters share: a stream of their own, with a twin of each track, so that what they keep is
 * paired and nested again and any sink can take it. */
#pragma once

#include <stdbool.h>

#include "event/stream.h"

/* Set `next`, and zero the rest. */
struct relay {
    struct sink *next;
    bool out_of_memory;
    bool shares_names;    /* with its source, so the keys of a marker's arguments hold in both */
    struct stream *out;   /* NULL between streams */
    struct track **twins; /* by the slot of the source's track */
    size_t twin_capacity;
};

/* Brings what the output says of itself up to date. False if there is no memory for it. */
bool relay_follow_stream(struct relay *relay, const struct stream *in);

/* NULL if there is no memory. */
struct track *relay_follow_track(struct relay *relay, const struct stream *in,
                                 const struct track *track);

/* Ends the twin of a span at `end_ns`. One that has none is reported whole, from `start_ns`.
 * Returns the event, which may be changed until the next one is added. */
struct event *relay_span(struct relay *relay, struct track *twin, const struct event *span,
                         int64_t start_ns, int64_t end_ns);

/* A copy for the caller to free. NULL if there are none, or the next sink has no use for them. */
struct args *relay_marker_args(struct relay *relay, const struct event *marker);

/* A begin, a sample, a marker or a point of an arrow. */
void relay_moment(struct relay *relay, struct track *twin, const struct event *event);

void relay_end_track(struct relay *relay, const struct track *track);
void relay_end_stream(struct relay *relay, const struct stream *in);
void relay_free(struct relay *relay);
