/* A row for each name on each thread. The table lists the threads, busiest first, and then has a
 * section for each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "render/breakdown.h"
#include "render/display.h"

static void fill_fields(const void *analysis, const struct breakdown_row *row, struct field *fields)
{
    (void)analysis;
    const struct split_key *key = &((const struct split_group *)row->source)->key;
    *fields++ = text_field(key->host);
    *fields++ = integer_field(key->pid);
    *fields++ = integer_field(key->tid);
    *fields++ = text_field(key->process_name);
    *fields = text_field(key->thread_name);
}

static const char *advice(const void *analysis)
{
    return ((const struct split_stats *)analysis)->folded_spans
               ? "There are too many threads to list: the later rows are together in \"" NAME_FOLDED
                 "\"."
               : NULL;
}

static int compare_rows(const void *left, const void *right, void *view)
{
    const struct split_group *a = ((const struct breakdown_row *)left)->source;
    const struct split_group *b = ((const struct breakdown_row *)right)->source;
    if (a == b)
        return breakdown_compare(view, left, right);
    int order = COMPARE(!a->key.tid, !b->key.tid); /* a track that is no thread comes last */
    order = order ? order : COMPARE(b->self_ns, a->self_ns);
    order = order ? order : strcmp(a->key.host, b->key.host);
    order = order ? order : COMPARE(a->key.pid, b->key.pid);
    order = order ? order : COMPARE(a->key.tid, b->key.tid);
    return order ? order : strcmp(a->key.thread_name, b->key.thread_name);
}

static bool has_number(const char *name, const char *digits)
{
    for (const char *at = name; (at = strstr(at, digits)); at++)
        if ((at == name || at[-1] == ' ') && (!at[strlen(digits)] || at[strlen(digits)] == ' '))
            return true;
    return false;
}

/* The number is left out if the name says it, or if it only stands in for the name. */
static void put_label(struct buffer *out, const char *name, const char *unnamed, int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    buffer_put_text(out, *name ? name : unnamed);
    if (number && !has_number(name, digits) && !(*name && number >= FIRST_STAND_IN_ID))
        buffer_printf(out, " %s", digits);
}

static struct buffer name_thread(const struct split_key *key)
{
    struct buffer name = {0};
    put_label(&name, telling_thread_name(key->thread_name, key->process_name, key->tid == key->pid),
              "thread", key->tid);
    return name;
}

static void add_thread(struct grid *grid, const struct stats_view *view,
                       const struct split_group *group)
{
    const struct split_key *key = &group->key;
    struct buffer name = name_thread(key);
    if (key->pid || *key->process_name) {
        buffer_put_text(&name, " of ");
        put_label(&name, key->process_name, "process", key->pid);
    }
    if (*key->host)
        buffer_printf(&name, " on %s", key->host);
    int64_t interval_ns = MAX(view->stats->to_ns - view->stats->from_ns, 0);
    const struct figure cells[] = {format_count(group->span_count), format_duration(group->self_ns),
                                   format_share(group->self_ns, interval_ns)};
    grid_take_line(grid, &name, cells);
}

static void put_table(const struct stats_view *view, struct buffer *out)
{
    struct stats_view order = *view;
    struct breakdown_row *rows = view->rows;
    qsort_r(rows, view->row_count, sizeof *rows, compare_rows, &order);
    struct grid threads = {.columns = {{"spans", 1}, {"busy", 3}, {"of trace", 2}},
                           .column_count = 3};
    struct grid sections = span_grid(view->sort_key);
    grid_add_heading(&threads, "thread");
    for (size_t first = 0, end = 0; first < view->row_count; first = end) {
        while (end < view->row_count && rows[end].source == rows[first].source)
            end++;
        const struct split_group *group = rows[first].source;
        struct buffer name = name_thread(&group->key);
        add_thread(&threads, view, group);
        breakdown_add_section(&sections, view, &name, rows + first, end - first, group->self_ns);
    }
    breakdown_put_grid(view, &threads, out);
    breakdown_put_grid(view, &sections, out);
}

const struct breakdown thread_breakdown = {
    .keys = {"host", "pid", "tid", "process_name", "thread_name"},
    .usual_order = "total",
    .has_table_by_self = true,
    .count_rows = split_count_rows,
    .row = split_row_at,
    .fields = fill_fields,
    .advice = advice,
    .put_table = put_table,
};
