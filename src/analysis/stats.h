/* Counts, totals and percentiles by category and name. Memory grows with names, never events. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "event/sink.h"

struct stats;

/* NULL if there is no memory. */
struct stats *stats_create(void);
void stats_destroy(struct stats *stats);

/* Its `end` takes the stream's interval, unfinished spans, folded names and damage. */
struct sink *stats_sink(struct stats *stats);

/* Exact: the result is as if `into` had seen both sets of events. False without memory. */
bool stats_merge(struct stats *into, const struct stats *from);

/* What the events added up to, as a summary in an .ops file holds it. The sink reads it back. */
void stats_encode(const struct stats *stats, struct buffer *out);
