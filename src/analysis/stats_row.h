/* What the events of one category and name add up to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/exact_sum.h"
#include "analysis/histogram.h"
#include "event/event.h"
#include "event/name_table.h"

/* The other fields mean nothing while `count` is 0. */
struct span_stats {
    int64_t count;
    int64_t total_ns;
    int64_t self_ns;
    int64_t min_ns;
    int64_t max_ns;
    int64_t first_start_ns;
    int64_t last_end_ns;
    int64_t queued_count; /* of the spans that are jobs, and know how long they were queued */
    int64_t queued_ns;
    struct histogram durations;
};

struct counter_stats {
    int64_t count;
    int64_t last_ns;
    struct number min;
    struct number max;
    struct number last;
    struct exact_sum sum;
};

struct stats_row {
    struct span_stats spans;
    struct counter_stats *counter; /* NULL until the first sample */
    int64_t marker_count;
    const char *name; /* both are valid UTF-8, and in the row's own allocation */
    char category[];
};

/* NULL if there is no memory. */
struct stats_row *stats_row_create(const char *category, const char *name);
void stats_row_destroy(struct stats_row *row);

bool stats_row_is_frame(const struct stats_row *row);

/* These four return false if there is no memory. When merging, `from` counts as the later. */
bool stats_row_add_sample(struct stats_row *row, int64_t time_ns, struct number value);
bool stats_row_merge_counter(struct stats_row *into, const struct counter_stats *from);
bool span_stats_merge(struct span_stats *into, const struct span_stats *from);

static ALWAYS_INLINE bool span_stats_add(struct span_stats *spans, int64_t start_ns, int64_t end_ns,
                                         int64_t self_ns)
{
    /* No source should break these rules, but a bad one must not index outside the histogram. */
    if (UNLIKELY((start_ns | end_ns) < 0 || end_ns < start_ns)) {
        start_ns = MAX(start_ns, 0);
        end_ns = MAX(end_ns, start_ns);
    }
    int64_t duration_ns = end_ns - start_ns;
    if (UNLIKELY((uint64_t)self_ns > (uint64_t)duration_ns))
        self_ns = self_ns < 0 ? 0 : duration_ns;

    saturating_add(&spans->count, 1);
    saturating_add(&spans->total_ns, duration_ns);
    saturating_add(&spans->self_ns, self_ns);
    if (UNLIKELY(duration_ns < spans->min_ns))
        spans->min_ns = duration_ns;
    if (UNLIKELY(duration_ns > spans->max_ns))
        spans->max_ns = duration_ns;
    if (UNLIKELY(start_ns < spans->first_start_ns))
        spans->first_start_ns = start_ns;
    spans->last_end_ns = MAX(spans->last_end_ns, end_ns);
    return histogram_add(&spans->durations, duration_ns);
}

/* Counts the time queued, if the arguments are a job's. */
void span_stats_add_queued(struct span_stats *spans, const struct name_table *names,
                           const struct args *args);

/* The rest need a count above 0. */

int64_t span_stats_mean_ns(const struct span_stats *spans);

/* By nearest rank: the shortest duration that `percent` of the spans do not exceed. */
int64_t span_stats_percentile_ns(const struct span_stats *spans, unsigned percent);

/* Spans a second, from the first start to the last end. 0 if no time passed. */
double span_stats_rate_hz(const struct span_stats *spans);

struct number counter_stats_mean(const struct counter_stats *counter);

/* Exact: a long double holds every int64_t and every double. */
static inline long double number_value(struct number number)
{
    return number.is_double ? (long double)number.real : (long double)number.integer;
}
