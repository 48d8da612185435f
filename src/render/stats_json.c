/* Statistics as JSON, a row to a line. Times are whole nanoseconds. */
#include <inttypes.h>

#include "render/breakdown.h"
#include "render/json.h"
#include "render/stats_view.h"

static void put_number(struct buffer *out, const char *key, struct number value)
{
    json_put_key(out, key);
    render_number(out, value);
}

static void open_item(struct buffer *out, size_t *written, const char *category, const char *name)
{
    buffer_put_text(out, (*written)++ ? ",\n    {" : "\n    {");
    json_put_string(out, "category", category);
    json_put_string(out, "name", name);
}

static void close_list(struct buffer *out, size_t written)
{
    buffer_put_text(out, written ? "\n  ],\n" : "],\n");
}

static void put_times(struct buffer *out, const int64_t *figures)
{
    json_put_integer(out, "total_ns", figures[SORT_TOTAL]);
    json_put_integer(out, "self_ns", figures[SORT_SELF]);
    json_put_integer(out, "min_ns", figures[SORT_MIN]);
    json_put_integer(out, "max_ns", figures[SORT_MAX]);
    json_put_integer(out, "p50_ns", figures[SORT_P50]);
    json_put_integer(out, "p99_ns", figures[SORT_P99]);
}

static void put_spans(struct buffer *out, const struct stats_row *row)
{
    const struct span_stats *spans = &row->spans;
    struct breakdown_row plain = breakdown_row_of(row, NULL);
    put_times(out, plain.figures);
    if (spans->queued_count) {
        json_put_integer(out, "queued_count", spans->queued_count);
        json_put_integer(out, "queued_ns", spans->queued_ns);
    }
    if (stats_row_is_frame(row))
        put_number(out, "rate_hz",
                   (struct number){.is_double = true, .real = span_stats_rate_hz(spans)});
}

static void put_counter(struct buffer *out, const struct counter_stats *counter)
{
    put_number(out, "min", counter->min);
    put_number(out, "max", counter->max);
    put_number(out, "mean", counter_stats_mean(counter));
    put_number(out, "last", counter->last);
}

static void put_entries(const struct stats_view *view, const char *key, enum entry_kind kind,
                        struct buffer *out)
{
    size_t written = 0;
    buffer_printf(out, "  \"%s\": [", key);
    for (size_t i = 0; i < view->entry_count; i++) {
        const struct entry *entry = &view->entries[i];
        if (entry->kind != kind)
            continue;
        open_item(out, &written, entry->row->category, entry->row->name);
        json_put_integer(out, "count", entry_count_of(entry));
        if (kind == ENTRY_SPANS)
            put_spans(out, entry->row);
        else if (kind == ENTRY_COUNTER)
            put_counter(out, entry->row->counter);
        buffer_put_char(out, '}');
    }
    close_list(out, written);
}

static void put_breakdown(const struct stats_view *view, struct buffer *out)
{
    size_t written = 0;
    buffer_put_text(out, "  \"spans\": [");
    for (const struct breakdown_row *row = view->rows; row < view->rows + view->row_count; row++) {
        open_item(out, &written, row->category, row->name);
        json_put_integer(out, "count", row->figures[SORT_COUNT]);
        put_times(out, row->figures);
        struct field fields[BREAKDOWN_MAX_FIELDS] = {0};
        view->breakdown->fields(view->analysis, row, fields);
        for (size_t i = 0; view->breakdown->keys[i]; i++) {
            const char *key = view->breakdown->keys[i];
            if (!fields[i].text && fields[i].is_integer)
                json_put_integer(out, key, fields[i].integer);
            else
                json_put_string(out, key, fields[i].text);
        }
        buffer_put_char(out, '}');
    }
    close_list(out, written);
}

static void put_unfinished(const struct stats_view *view, struct buffer *out)
{
    size_t written = 0;
    buffer_put_text(out, "  \"unfinished\": [");
    for (size_t i = 0; i < view->thread_count; i++) {
        const struct unfinished_thread *thread = view->threads[i];
        for (size_t j = 0; j < thread->span_count; j++) {
            open_item(out, &written, thread->spans[j].row->category, thread->spans[j].row->name);
            json_put_string(out, "host", thread->host);
            json_put_integer(out, "pid", thread->pid);
            json_put_integer(out, "tid", thread->tid);
            json_put_string(out, "process_name", thread->process_name);
            json_put_string(out, "thread_name", thread->thread_name);
            json_put_integer(out, "start_ns", thread->spans[j].start_ns);
            json_put_integer(out, "open_ns", thread->spans[j].open_ns);
            buffer_put_char(out, '}');
        }
    }
    close_list(out, written);
}

void render_stats_json(struct stats_view *view, struct buffer *out)
{
    const struct stats *stats = view->stats;
    buffer_put_text(out, "{\n");
    if (view->breakdown)
        put_breakdown(view, out);
    else
        put_entries(view, "spans", ENTRY_SPANS, out);
    put_entries(view, "counters", ENTRY_COUNTER, out);
    put_entries(view, "markers", ENTRY_MARKERS, out);
    put_unfinished(view, out);
    buffer_printf(out, "  \"from_ns\": %" PRId64 ",\n", MIN(stats->from_ns, stats->to_ns));
    buffer_printf(out, "  \"to_ns\": %" PRId64 ",\n", stats->to_ns);
    buffer_printf(out, "  \"timeline_from_ns\": %" PRId64 ",\n",
                  MIN(MAX(stats->kept_from_ns, stats->from_ns), stats->to_ns));
    buffer_printf(out, "  \"dropped\": %" PRId64 ",\n", stats->dropped);
    buffer_printf(out, "  \"gaps\": %" PRId64 ",\n", stats->gap_count);
    buffer_printf(out, "  \"folded_names\": %" PRId64 ",\n", stats->folded_names);
    buffer_printf(out, "  \"complete\": %s\n}\n", stats_complete(stats) ? "true" : "false");
}
