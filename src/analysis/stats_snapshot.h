/* All of a struct stats, for `opscope top` and opscope.read(). An .ops summary holds less: it
 * leaves out what a reader learns from the end of a stream. */
#pragma once

#include "analysis/stats.h"

void stats_snapshot_encode(const struct stats *stats, struct buffer *out);

/* NULL if it cannot be read, or there is no memory. */
struct stats *stats_snapshot_decode(struct cursor in);
