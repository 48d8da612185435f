/* Statistics as one CSV table, in which a spreadsheet finds no formula. */
#include <inttypes.h>

#include "render/breakdown.h"
#include "render/csv.h"
#include "render/stats_view.h"

enum { SPAN_FIELDS = 8, COUNTER_FIELDS = 4, JOB_FIELDS = 1 };

static const char heading[] = "kind,category,name,count,"
                              "total_ns,self_ns,min_ns,max_ns,mean_ns,p50_ns,p99_ns,rate_hz,"
                              "min,max,mean,last,queued_ns";

static void put_row(struct buffer *out, const char *kind, const struct breakdown_row *row)
{
    buffer_put_text(out, kind);
    csv_put_text(out, row->category);
    csv_put_text(out, row->name);
    buffer_printf(out, ",%" PRId64, row->figures[SORT_COUNT]);
}

/* Ends with the comma before the rate. */
static void put_spans(struct buffer *out, const struct breakdown_row *row)
{
    static const enum sort_key times[] = {SORT_TOTAL, SORT_SELF, SORT_MIN, SORT_MAX,
                                          SORT_AVG,   SORT_P50,  SORT_P99};
    put_row(out, "span", row);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        buffer_printf(out, ",%" PRId64, row->figures[times[i]]);
    buffer_put_char(out, ',');
}

static void put_counter(struct buffer *out, const struct counter_stats *counter)
{
    const struct number values[COUNTER_FIELDS] = {counter->min, counter->max,
                                                  counter_stats_mean(counter), counter->last};
    for (size_t i = 0; i < COUNTER_FIELDS; i++) {
        buffer_put_char(out, ',');
        render_number(out, values[i]);
    }
}

/* Adds a breakdown's fields, which are empty without `row`. */
static void end_line(const struct stats_view *view, const struct breakdown_row *row,
                     struct buffer *out)
{
    struct field fields[BREAKDOWN_MAX_FIELDS] = {0};
    if (row)
        view->breakdown->fields(view->analysis, row, fields);
    for (size_t i = 0; view->breakdown && view->breakdown->keys[i]; i++) {
        if (fields[i].text)
            csv_put_text(out, fields[i].text);
        else if (fields[i].is_integer)
            buffer_printf(out, ",%" PRId64, fields[i].integer);
        else
            buffer_put_char(out, ',');
    }
    buffer_put_char(out, '\n');
}

static void put_entry(const struct stats_view *view, const struct entry *entry, struct buffer *out)
{
    struct breakdown_row row = breakdown_row_of(entry->row, NULL);
    row.figures[SORT_COUNT] = entry_count_of(entry);
    if (entry->kind == ENTRY_SPANS) {
        put_spans(out, &row);
        if (stats_row_is_frame(entry->row))
            buffer_put_json_double(out, span_stats_rate_hz(&entry->row->spans));
    } else {
        put_row(out, entry->kind == ENTRY_COUNTER ? "counter" : "marker", &row);
        buffer_repeat(out, ',', SPAN_FIELDS);
    }
    if (entry->kind == ENTRY_COUNTER)
        put_counter(out, entry->row->counter);
    else
        buffer_repeat(out, ',', COUNTER_FIELDS);
    buffer_put_char(out, ',');
    if (entry->kind == ENTRY_SPANS && entry->row->spans.queued_count)
        buffer_put_decimal(out, entry->row->spans.queued_ns);
    end_line(view, NULL, out);
}

/* What the figures leave out is shown wherever they are. */
static void put_tally(const struct stats_view *view, const char *kind, int64_t count,
                      struct buffer *out)
{
    if (!count)
        return;
    buffer_printf(out, "%s,,,%" PRId64, kind, count);
    buffer_repeat(out, ',', SPAN_FIELDS + COUNTER_FIELDS + JOB_FIELDS);
    end_line(view, NULL, out);
}

void render_stats_csv(struct stats_view *view, struct buffer *out)
{
    buffer_put_text(out, heading);
    for (size_t i = 0; view->breakdown && view->breakdown->keys[i]; i++)
        buffer_printf(out, ",%s", view->breakdown->keys[i]);
    buffer_put_char(out, '\n');
    for (size_t i = 0; view->breakdown && i < view->row_count; i++) {
        put_spans(out, &view->rows[i]);
        buffer_repeat(out, ',', COUNTER_FIELDS + JOB_FIELDS);
        end_line(view, &view->rows[i], out);
    }
    for (size_t i = 0; i < view->entry_count; i++)
        if (!view->breakdown || view->entries[i].kind != ENTRY_SPANS)
            put_entry(view, &view->entries[i], out);
    put_tally(view, "unfinished", (int64_t)view->unfinished_count, out);
    put_tally(view, "dropped", view->stats->dropped, out);
    put_tally(view, "folded_names", view->stats->folded_names, out);
    put_tally(view, "incomplete", !stats_complete(view->stats), out);
}
