/* The one interface between sources of events and their consumers: writers and analyses.
 *
 * A source delivers one stream (one process image) after another, never interleaved. Everything
 * that a callback is given is borrowed for the call. A sink keeps its own failures to itself,
 * and reports them when its owner asks. */
#pragma once

#include <stddef.h>

#include "base/cursor.h"
#include "event/event.h"

struct stream;
struct track;

struct sink {
    /* A batch from one track. The stream's open spans are as they stand after its last event. */
    void (*write)(struct sink *sink, const struct stream *stream, const struct track *track,
                  const struct event *events, size_t count);

    /* The stream is over. Spans still open in it are unfinished. */
    void (*end)(struct sink *sink, const struct stream *stream);

    /* May be NULL. A sink that has it is offered stored statistics in place of the events that
     * they cover. It returns false, unchanged, if it cannot read them. */
    bool (*summary)(struct sink *sink, struct cursor encoded);

    /* It has no use for arguments, devices or modes, so a source need give only a job's time
     * queued. */
    bool ignores_args;

    /* May be NULL. Like `summary`, for the collectives that a reduced file holds. The stream that
     * then ends is empty. */
    bool (*ranks)(struct sink *sink, struct cursor encoded);
};

/* For a sink that has no use for events, for the ends of streams, or for what summaries cover. */
void sink_ignore_events(struct sink *sink, const struct stream *stream, const struct track *track,
                        const struct event *events, size_t count);
void sink_ignore_end(struct sink *sink, const struct stream *stream);
bool sink_ignore_summary(struct sink *sink, struct cursor encoded);
