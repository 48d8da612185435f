/* For a source that states its open spans again and again, as each block of an .ops file does.
 * Where they are not the ones that it had, because blocks are missing or were skipped, the sink is
 * told of the difference. So it always sees a begin before an end, and an end for every begin that
 * is not unfinished. */
#pragma once

#include "event/stream.h"

/* All zero is ready. */
struct resumption {
    struct forgotten_span *spans; /* a track's are together, oldest first */
    size_t span_count;
    size_t span_capacity;
    struct track **restored; /* the tracks that have been given spans */
    size_t restored_count;
    size_t restored_capacity;
};

/* Empties every track's list of open spans. No track may end until the resumption is finished. */
void resumption_start(struct resumption *resumption, struct stream *stream);

/* As stream_restore_open_span(). */
bool resumption_restore(struct resumption *resumption, struct stream *stream, struct track *track,
                        struct open_span span);

void resumption_finish(struct resumption *resumption, struct stream *stream);
void resumption_free(struct resumption *resumption);
