/* Statistics as bytes. The encoding is part of the .ops format, and docs/statistics.md specifies
 * it: a record may gain fields at its end and new types may come, but nothing else may change. */
#include <math.h>
#include <stdlib.h>

#include "analysis/stats.h"

enum record_type { RECORD_SPANS = 1, RECORD_COUNTER = 2, RECORD_MARKERS = 3, RECORD_LOSS = 4 };

enum { LOSS_UNCOUNTED = 1 << 0 };

/* ---- Writing ---- */

static void put_amount(struct buffer *out, int64_t amount)
{
    buffer_put_varint(out, (uint64_t)amount);
}

static void put_number(struct buffer *out, struct number number)
{
    buffer_put_varint(out, number.is_double);
    if (number.is_double)
        buffer_put_double(out, number.real);
    else
        buffer_put_signed(out, number.integer);
}

static void put_histogram(struct buffer *out, const struct histogram *histogram)
{
    struct buffer pairs = {0};
    int64_t count;
    for (unsigned bucket = 0, next = 0; (count = histogram_next(histogram, &bucket));
         next = ++bucket) {
        buffer_put_varint(&pairs, bucket - next);
        put_amount(&pairs, count);
    }
    buffer_put_nested(out, &pairs);
    buffer_free(&pairs);
}

static void put_spans(struct buffer *body, const struct span_stats *spans)
{
    put_amount(body, spans->total_ns);
    put_amount(body, spans->self_ns);
    put_amount(body, spans->min_ns);
    put_amount(body, spans->max_ns);
    put_amount(body, spans->first_start_ns);
    put_amount(body, spans->last_end_ns);
    put_histogram(body, &spans->durations);
    if (spans->queued_count) {
        put_amount(body, spans->queued_count);
        put_amount(body, spans->queued_ns);
    }
}

static void put_counter(struct buffer *body, const struct counter_stats *counter)
{
    put_number(body, counter->min);
    put_number(body, counter->max);
    put_number(body, counter->last);
    put_amount(body, counter->last_ns);
    exact_sum_encode(&counter->sum, body);
}

static void put_row_record(struct buffer *out, struct buffer *body, enum record_type type,
                           const struct stats_row *row, int64_t count)
{
    if (!count)
        return;
    buffer_put_string(body, row->category);
    buffer_put_string(body, row->name);
    put_amount(body, count);
    if (type == RECORD_SPANS)
        put_spans(body, &row->spans);
    else if (type == RECORD_COUNTER)
        put_counter(body, row->counter);
    buffer_put_varint(out, type);
    buffer_put_nested(out, body);
}

void stats_encode(const struct stats *stats, struct buffer *out)
{
    struct buffer body = {0};
    for (size_t i = 0; i < stats->row_count; i++) {
        const struct stats_row *row = stats->rows[i];
        put_row_record(out, &body, RECORD_SPANS, row, row->spans.count);
        if (row->counter)
            put_row_record(out, &body, RECORD_COUNTER, row, row->counter->count);
        put_row_record(out, &body, RECORD_MARKERS, row, row->marker_count);
    }
    put_amount(&body, stats->dropped);
    put_amount(&body, stats->gap_count);
    buffer_put_varint(&body, stats->out_of_memory ? LOSS_UNCOUNTED : 0);
    buffer_put_varint(out, RECORD_LOSS);
    buffer_put_nested(out, &body);
    buffer_free(&body);
}

/* ---- Reading. Each function returns false for bad bytes, and for want of memory. ---- */

static int64_t take_amount(struct cursor *in)
{
    return (int64_t)cursor_varint_below(in, (uint64_t)INT64_MAX + 1);
}

static struct number take_number(struct cursor *in)
{
    if (!cursor_varint_below(in, 2))
        return (struct number){.integer = cursor_signed(in)};
    double real = cursor_double(in);
    if (!isfinite(real))
        cursor_fail(in);
    return (struct number){.is_double = true, .real = real};
}

static bool take_histogram(struct span_stats *spans, struct cursor pairs)
{
    unsigned lowest = histogram_bucket_of(spans->min_ns);
    unsigned highest = histogram_bucket_of(spans->max_ns);
    int64_t total = 0;
    for (unsigned bucket = 0; cursor_left(&pairs); bucket++) {
        bucket += (unsigned)cursor_varint_below(&pairs, HISTOGRAM_BUCKETS);
        int64_t count = take_amount(&pairs);
        if (!count || bucket < lowest || bucket > highest ||
            !histogram_add_to_bucket(&spans->durations, bucket, count))
            return false;
        saturating_add(&total, count);
    }
    return !pairs.failed && total <= spans->count; /* fewer if the writer ran out of memory */
}

static bool take_spans(struct stats_row *row, int64_t count, struct cursor *body)
{
    struct span_stats spans = {.count = count};
    spans.total_ns = take_amount(body);
    spans.self_ns = take_amount(body);
    spans.min_ns = take_amount(body);
    spans.max_ns = take_amount(body);
    spans.first_start_ns = take_amount(body);
    spans.last_end_ns = take_amount(body);
    struct cursor histogram = cursor_nested(body);
    if (cursor_left(body)) {
        spans.queued_count = take_amount(body);
        spans.queued_ns = take_amount(body);
    }
    bool taken = spans.min_ns <= spans.max_ns && spans.max_ns <= spans.total_ns &&
                 spans.self_ns <= spans.total_ns && spans.first_start_ns <= spans.last_end_ns &&
                 take_histogram(&spans, histogram) && span_stats_merge(&row->spans, &spans);
    histogram_free(&spans.durations);
    return taken;
}

static bool take_counter(struct stats_row *row, int64_t count, struct cursor *body)
{
    struct counter_stats counter = {.count = count};
    counter.min = take_number(body);
    counter.max = take_number(body);
    counter.last = take_number(body);
    counter.last_ns = take_amount(body);
    exact_sum_decode(&counter.sum, body);
    return !body->failed && number_value(counter.min) <= number_value(counter.last) &&
           number_value(counter.last) <= number_value(counter.max) &&
           stats_row_merge_counter(row, &counter);
}

static struct stats_row *take_row(struct stats *stats, struct cursor *body)
{
    char *category = text_duplicate(cursor_string(body));
    char *name = text_duplicate(cursor_string(body));
    struct stats_row *row = category && name ? stats_row_for(stats, category, name) : NULL;
    free(category);
    free(name);
    return row;
}

static bool take_record(struct stats *stats, uint64_t type, struct cursor *body)
{
    if (type == RECORD_LOSS) {
        saturating_add(&stats->dropped, take_amount(body));
        saturating_add(&stats->gap_count, take_amount(body));
        stats->out_of_memory |= cursor_varint(body) & LOSS_UNCOUNTED;
        return true;
    }
    if (type != RECORD_SPANS && type != RECORD_COUNTER && type != RECORD_MARKERS)
        return true;
    struct stats_row *row = take_row(stats, body);
    int64_t count = take_amount(body);
    if (!row || !count)
        return false;
    if (type == RECORD_SPANS)
        return take_spans(row, count, body);
    if (type == RECORD_COUNTER)
        return take_counter(row, count, body);
    saturating_add(&row->marker_count, count);
    return true;
}

bool stats_decode(struct stats *stats, struct cursor encoded)
{
    struct stats *decoded = stats_create();
    bool valid = decoded && !encoded.failed;
    while (valid && cursor_left(&encoded)) {
        uint64_t type = cursor_varint(&encoded);
        struct cursor body = cursor_nested(&encoded);
        valid = take_record(decoded, type, &body) && !body.failed;
    }
    /* A merge that runs out of memory marks the result incomplete. To report failure as well
     * would have the caller read the events, and count some of them twice. */
    if (valid)
        stats_merge(stats, decoded);
    stats_destroy(decoded);
    return valid;
}
