/* Counts, totals and percentiles by category and name. Memory grows with names, never events. */
#pragma once

#include <stdbool.h>

#include "analysis/stats_row.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "event/sink.h"

struct unfinished_span {
    const struct stats_row *row; /* for its category and name: it is in none of the figures */
    int64_t start_ns;
    int64_t open_ns; /* how long it had been open when its stream ended */
};

/* A thread that had spans open when its stream ended. The strings are never NULL. */
struct unfinished_thread {
    char *host;
    char *process_name;
    char *thread_name;
    int64_t pid;
    int64_t tid;
    struct unfinished_span *spans; /* outermost first */
    size_t span_count;
};

/* Outside analysis/, this is for reading only. */
struct stats {
    struct sink sink;

    struct stats_row **rows; /* in the order first seen; one may have no events */
    size_t row_count;
    size_t row_capacity;
    struct hash_index row_index;

    uint64_t cached_names_uid;
    struct stats_row **row_of_name;
    size_t row_of_name_capacity;

    struct unfinished_thread *unfinished;
    size_t unfinished_count;
    size_t unfinished_capacity;

    int64_t from_ns; /* the interval is empty while from_ns > to_ns */
    int64_t to_ns;
    int64_t kept_from_ns; /* if not 0, the timeline is whole only from here: keep_last */
    int64_t dropped;
    int64_t gap_count;
    int64_t folded_names;
    bool damaged;
    bool out_of_memory;
};

/* NULL if there is no memory. */
struct stats *stats_create(void);
void stats_destroy(struct stats *stats);

/* Its `end` takes the stream's interval, unfinished spans, folded names and damage. */
struct sink *stats_sink(struct stats *stats);

/* Exact: the result is as if `into` had seen both sets of events. False without memory. */
bool stats_merge(struct stats *into, const struct stats *from);

/* What the events added up to, as a summary in an .ops file holds it. The sink reads it back. */
void stats_encode(const struct stats *stats, struct buffer *out);

/* Adds what stats_encode() wrote. False, with `stats` unchanged, if it cannot be read. */
bool stats_decode(struct stats *stats, struct cursor encoded);

/* Finds or adds a row. Both strings are valid UTF-8. NULL if there is no memory. */
struct stats_row *stats_row_for(struct stats *stats, const char *category, const char *name);

/* False if events are missing whose number is unknown. */
static inline bool stats_complete(const struct stats *stats)
{
    return !stats->damaged && !stats->out_of_memory;
}
