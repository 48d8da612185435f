/* The analyses that are read in parallel, each with the type of the whole that it adds to. */
#pragma once

#include "format/parallel_read.h"

extern const struct divided_analysis divided_stats;      /* struct stats */
extern const struct divided_analysis divided_rank_stats; /* struct rank_stats */
extern const struct divided_analysis divided_ranks;      /* struct rank_set */
