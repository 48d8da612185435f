/* The figures of each name's spans on each rank. A rank's statistics are kept encoded until the
 * end, as histograms for a thousand ranks would not fit in memory. */
#pragma once

#include "analysis/stats.h"
#include "event/stream.h"

struct rank_group {
    struct rank rank; /* processes that have none are one group */
    char *host;       /* the first by name, if it has run on several */
    struct buffer encoded;
    int64_t self_ns;
};

struct rank_stats_row {
    const struct rank_group *group;
    const struct stats_row *of_all; /* the same name on all ranks together */
    int64_t count;
    int64_t total_ns;
    int64_t self_ns;
    int64_t mean_ns;
    int64_t min_ns;
    int64_t max_ns;
    int64_t p50_ns;
    int64_t p99_ns;
};

struct rank_stats {
    struct sink sink;
    struct stats *all;    /* it is marked if memory runs out */
    struct stats *stream; /* the one being read, whose rank is sure only at its end */
    struct rank_group *groups;
    size_t group_count;
    size_t group_capacity;
    struct rank_stats_row *rows;
    size_t row_count;
    size_t row_capacity;
};

/* NULL if there is no memory. */
struct rank_stats *rank_stats_create(void);
void rank_stats_destroy(struct rank_stats *stats);

/* Exact, before either is finished. It takes the groups of `from`. */
void rank_stats_merge(struct rank_stats *into, struct rank_stats *from);

/* Leaves one group a rank, in order and before that of no rank, and makes the rows. */
void rank_stats_finish(struct rank_stats *stats);
