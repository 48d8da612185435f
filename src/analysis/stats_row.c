#include "analysis/stats_row.h"

#include <float.h>
#include <stdlib.h>

#include "event/job.h"

_Static_assert(LDBL_MANT_DIG >= 64, "number_value() must not round");

struct stats_row *stats_row_create(const char *category, const char *name)
{
    size_t category_bytes = strlen(category) + 1, name_bytes = strlen(name) + 1;
    struct stats_row *row = calloc(1, sizeof *row + category_bytes + name_bytes);
    if (!row)
        return NULL;
    row->spans.min_ns = row->spans.first_start_ns = INT64_MAX;
    memcpy(row->category, category, category_bytes);
    row->name = memcpy(row->category + category_bytes, name, name_bytes);
    return row;
}

void stats_row_destroy(struct stats_row *row)
{
    if (!row)
        return;
    histogram_free(&row->spans.durations);
    free(row->counter);
    free(row);
}

bool stats_row_is_frame(const struct stats_row *row)
{
    return text_has_suffix(row->category, CATEGORY_FRAME_SUFFIX);
}

bool span_stats_merge(struct span_stats *into, const struct span_stats *from)
{
    if (!from->count)
        return true;
    saturating_add(&into->count, from->count);
    saturating_add(&into->total_ns, from->total_ns);
    saturating_add(&into->self_ns, from->self_ns);
    saturating_add(&into->queued_count, from->queued_count);
    saturating_add(&into->queued_ns, from->queued_ns);
    into->min_ns = MIN(into->min_ns, from->min_ns);
    into->max_ns = MAX(into->max_ns, from->max_ns);
    into->first_start_ns = MIN(into->first_start_ns, from->first_start_ns);
    into->last_end_ns = MAX(into->last_end_ns, from->last_end_ns);
    return histogram_merge(&into->durations, &from->durations);
}

void span_stats_add_queued(struct span_stats *spans, const struct name_table *names,
                           const struct args *args)
{
    for (const struct arg *arg = args->items; arg < args->items + args->count; arg++) {
        if (arg->type == ARG_INTEGER && arg->integer >= 0 &&
            strcmp(names->names[arg->key].name, job_keys[JOB_KEY_QUEUED]) == 0) {
            saturating_add(&spans->queued_count, 1);
            saturating_add(&spans->queued_ns, arg->integer);
            return;
        }
    }
}

int64_t span_stats_mean_ns(const struct span_stats *spans)
{
    uint64_t count = (uint64_t)spans->count;
    return (int64_t)(((uint64_t)spans->total_ns + count / 2) / count);
}

int64_t span_stats_percentile_ns(const struct span_stats *spans, unsigned percent)
{
    int64_t rank = spans->count / 100 * percent + (spans->count % 100 * percent + 99) / 100;
    if (rank <= 1)
        return spans->min_ns;
    if (rank >= spans->count)
        return spans->max_ns;
    int64_t estimate_ns = histogram_value_at_rank(&spans->durations, rank);
    return MAX(spans->min_ns, MIN(estimate_ns, spans->max_ns));
}

double span_stats_rate_hz(const struct span_stats *spans)
{
    int64_t elapsed_ns = spans->last_end_ns - spans->first_start_ns;
    return elapsed_ns > 0 ? (double)spans->count * 1e9 / (double)elapsed_ns : 0;
}

/* Whether `a` is the better minimum (`direction` -1) or maximum (1). Of equal values an integer
 * wins, so that the order of arrival does not choose between "5" and "5.0". */
static bool is_beyond(struct number a, struct number b, int direction)
{
    int order = a.is_double || b.is_double ? COMPARE(number_value(a), number_value(b))
                                           : COMPARE(a.integer, b.integer);
    return order == direction || (order == 0 && !a.is_double);
}

static void widen_range(struct counter_stats *counter, struct number min, struct number max)
{
    if (!counter->count || is_beyond(min, counter->min, -1))
        counter->min = min;
    if (!counter->count || is_beyond(max, counter->max, 1))
        counter->max = max;
}

static void offer_last(struct counter_stats *counter, int64_t time_ns, struct number value)
{
    if (time_ns >= counter->last_ns) {
        counter->last_ns = time_ns;
        counter->last = value;
    }
}

static struct counter_stats *make_counter(struct stats_row *row)
{
    if (!row->counter)
        row->counter = calloc(1, sizeof *row->counter);
    return row->counter;
}

bool stats_row_add_sample(struct stats_row *row, int64_t time_ns, struct number value)
{
    struct counter_stats *counter = make_counter(row);
    if (!counter)
        return false;
    if (value.is_double && value.real == 0)
        value.real = 0; /* not -0.0, which compares equal but prints differently */
    widen_range(counter, value, value);
    offer_last(counter, MAX(time_ns, 0), value);
    exact_sum_add(&counter->sum, value);
    saturating_add(&counter->count, 1);
    return true;
}

bool stats_row_merge_counter(struct stats_row *into, const struct counter_stats *from)
{
    struct counter_stats *counter = make_counter(into);
    if (!counter)
        return false;
    widen_range(counter, from->min, from->max);
    offer_last(counter, from->last_ns, from->last);
    exact_sum_merge(&counter->sum, &from->sum);
    saturating_add(&counter->count, from->count);
    return true;
}

struct number counter_stats_mean(const struct counter_stats *counter)
{
    /* The nearest double can lie outside a narrow range of large integers. */
    struct number mean = exact_sum_divide(&counter->sum, counter->count);
    if (number_value(mean) <= number_value(counter->min))
        return counter->min;
    return number_value(mean) >= number_value(counter->max) ? counter->max : mean;
}
