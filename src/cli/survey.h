/* What a selection must know before it can judge a trace's first event. */
#pragma once

#include <stdbool.h>

#include "event/stream.h"
#include "event/window.h"

struct survey {
    struct sink sink;
    struct window interval; /* of the timeline, with both ends. Empty while from_ns > to_ns */
    int64_t earliest_ns;    /* of the whole run, though keep_last has deleted its start */
    bool out_of_memory;

    size_t stream_number;
    struct renamed_track *renamed;
    size_t renamed_count;
    size_t renamed_capacity;
    struct hash_index renamed_index;
};

/* Without `finds_names` it takes every summary, so an .ops file is hardly decoded. */
void survey_init(struct survey *survey, bool finds_names);
void survey_free(struct survey *survey);

/* The name that a track has in the end, or NULL. A thread is often named after its first events. */
const char *survey_track_name(const struct survey *survey, size_t stream_number,
                              const struct stream *stream, const struct track *track);
