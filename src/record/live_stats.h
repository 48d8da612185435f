/* A running process's statistics, with its open spans, on their way to `opscope top`. */
#pragma once

#include <stdbool.h>

#include "analysis/stats.h"

void live_stats_encode(const struct stats *stats, struct buffer *out);

/* Adds them to `stats`. */
bool live_stats_decode(struct stats *stats, struct cursor encoded);
