/* Statistics as one CSV table, in which a spreadsheet finds no formula. */
#include <inttypes.h>

#include "render/display.h"
#include "render/stats_view.h"

enum { SPAN_FIELDS = 8, COUNTER_FIELDS = 4 };

static const char heading[] = "kind,category,name,count,"
                              "total_ns,self_ns,min_ns,max_ns,mean_ns,p50_ns,p99_ns,rate_hz,"
                              "min,max,mean,last\n";

static void put_text(struct buffer *out, const char *text)
{
    struct buffer shown = {0};
    display_put(&shown, text, DISPLAY_UNLIMITED);
    const char *at = buffer_text(&shown);
    char first = at[strspn(at, " ")];
    buffer_put_text(out, ",\"");
    if (first && strchr("=+-@", first))
        buffer_put_char(out, '\''); /* quotes alone do not stop a formula */
    for (; *at; at++)
        buffer_repeat(out, *at, *at == '"' ? 2 : 1);
    buffer_put_char(out, '"');
    out->failed |= shown.failed;
    buffer_free(&shown);
}

static void put_spans(struct buffer *out, const struct stats_row *row)
{
    const struct span_stats *spans = &row->spans;
    const int64_t times_ns[] = {spans->total_ns,
                                spans->self_ns,
                                spans->min_ns,
                                spans->max_ns,
                                span_stats_mean_ns(spans),
                                span_stats_percentile_ns(spans, 50),
                                span_stats_percentile_ns(spans, 99)};
    for (size_t i = 0; i < COUNT_OF(times_ns); i++)
        buffer_printf(out, ",%" PRId64, times_ns[i]);
    buffer_put_char(out, ',');
    if (stats_row_is_frame(row))
        buffer_put_json_double(out, span_stats_rate_hz(spans));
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

static void put_entry(struct buffer *out, const struct entry *entry)
{
    static const char *const kinds[] = {
        [ENTRY_SPANS] = "span", [ENTRY_COUNTER] = "counter", [ENTRY_MARKERS] = "marker"};
    buffer_put_text(out, kinds[entry->kind]);
    put_text(out, entry->row->category);
    put_text(out, entry->row->name);
    buffer_printf(out, ",%" PRId64, entry_count_of(entry));
    if (entry->kind == ENTRY_SPANS)
        put_spans(out, entry->row);
    else
        buffer_repeat(out, ',', SPAN_FIELDS);
    if (entry->kind == ENTRY_COUNTER)
        put_counter(out, entry->row->counter);
    else
        buffer_repeat(out, ',', COUNTER_FIELDS);
    buffer_put_char(out, '\n');
}

/* What the figures leave out is shown wherever they are. */
static void put_tally(struct buffer *out, const char *kind, int64_t count)
{
    if (!count)
        return;
    buffer_printf(out, "%s,,,%" PRId64, kind, count);
    buffer_repeat(out, ',', SPAN_FIELDS + COUNTER_FIELDS);
    buffer_put_char(out, '\n');
}

void render_stats_csv(struct stats_view *view, struct buffer *out)
{
    buffer_put_text(out, heading);
    for (size_t i = 0; i < view->entry_count; i++)
        put_entry(out, &view->entries[i]);
    put_tally(out, "unfinished", (int64_t)view->unfinished_count);
    put_tally(out, "dropped", view->stats->dropped);
    put_tally(out, "folded_names", view->stats->folded_names);
    put_tally(out, "incomplete", !stats_complete(view->stats));
}
