/* A row for each name on each rank. The table compares the ranks name by name. If they are few
 * it also has a section for each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "render/breakdown.h"
#include "render/display.h"

enum { FEW_RANKS = 8 };

static const struct rank_stats_row *source_of(const struct breakdown_row *row)
{
    return row->source;
}

static size_t count_rows(const void *analysis)
{
    return ((const struct rank_stats *)analysis)->row_count;
}

static struct breakdown_row row_at(const void *analysis, size_t index)
{
    const struct rank_stats_row *row = &((const struct rank_stats *)analysis)->rows[index];
    return (struct breakdown_row){row->of_all->category,
                                  row->of_all->name,
                                  {[SORT_TOTAL] = row->total_ns,
                                   [SORT_SELF] = row->self_ns,
                                   [SORT_AVG] = row->mean_ns,
                                   [SORT_MIN] = row->min_ns,
                                   [SORT_MAX] = row->max_ns,
                                   [SORT_COUNT] = row->count,
                                   [SORT_P50] = row->p50_ns,
                                   [SORT_P99] = row->p99_ns},
                                  row};
}

static void fill_fields(const void *analysis, const struct breakdown_row *row, struct field *fields)
{
    (void)analysis;
    const struct rank_group *group = source_of(row)->group;
    if (!group->rank.is_known)
        return;
    fields[0] = integer_field(group->rank.number);
    fields[1] = text_field(group->host);
}

static size_t count_ranks(const struct rank_stats *stats)
{
    size_t count = stats->group_count;
    return count - (count && !stats->groups[count - 1].rank.is_known);
}

static const char *advice(const void *analysis)
{
    return count_ranks(analysis)
               ? NULL
               : "No process with spans has a rank. Record the job under its launcher, as in "
                 "`opscope run -- torchrun ...` or `mpirun opscope run -- ...`.";
}

/* ---- Ranks compared ---- */

/* One name's figure over the ranks that have it. */
struct spread {
    struct breakdown_row most;
    int64_t least;
    int64_t median;
    size_t rank_count;
};

static enum sort_key compared_key(const struct stats_view *view)
{
    return view->sort_key == SORT_NAME ? SORT_TOTAL : view->sort_key;
}

/* Each name's rows, the greatest figure first. Those of no rank come after them all. */
static int compare_by_name(const void *left, const void *right, void *view)
{
    const struct breakdown_row *a = left, *b = right;
    const struct rank_stats_row *first = source_of(a), *second = source_of(b);
    int order = COMPARE(second->group->rank.is_known, first->group->rank.is_known);
    order = order ? order : COMPARE((uintptr_t)first->of_all, (uintptr_t)second->of_all);
    order = order ? order : COMPARE(b->figures[compared_key(view)], a->figures[compared_key(view)]);
    return order ? order : COMPARE(first->group, second->group);
}

static int compare_spreads(const void *left, const void *right, void *view)
{
    return breakdown_compare(view, &((const struct spread *)left)->most,
                             &((const struct spread *)right)->most);
}

/* Returns how many. */
static size_t find_spreads(struct stats_view *view, struct spread *spreads)
{
    const struct breakdown_row *rows = view->rows;
    enum sort_key key = compared_key(view);
    size_t count = 0, ranked = view->row_count;
    qsort_r(view->rows, view->row_count, sizeof *rows, compare_by_name, view);
    while (ranked && !source_of(&rows[ranked - 1])->group->rank.is_known)
        ranked--;
    for (size_t first = 0, end = 0; first < ranked; first = end) {
        while (end < ranked && source_of(&rows[end])->of_all == source_of(&rows[first])->of_all)
            end++;
        spreads[count++] = (struct spread){rows[first], rows[end - 1].figures[key],
                                           rows[(first + end) / 2].figures[key], end - first};
    }
    qsort_r(spreads, count, sizeof *spreads, compare_spreads, view);
    return count;
}

static void add_spread(struct grid *grid, enum sort_key key, const struct spread *spread)
{
    struct figure (*format)(int64_t) = key == SORT_COUNT ? format_count : format_duration;
    int64_t most = spread->most.figures[key];
    struct figure rank = {"-"};
    if (most > spread->least || spread->rank_count == 1)
        snprintf(rank.text, sizeof rank.text, "%" PRIu32,
                 source_of(&spread->most)->group->rank.number);
    const struct figure cells[] = {format_count((int64_t)spread->rank_count), format(spread->least),
                                   format(spread->median), format(most), rank};
    struct buffer name = {0};
    breakdown_put_name(&name, &spread->most);
    grid_take_line(grid, &name, cells);
}

static void put_spreads(struct stats_view *view, struct buffer *out)
{
    static const char *const headings[SORT_NAME] = {
        [SORT_TOTAL] = "total on a rank", [SORT_SELF] = "self time on a rank",
        [SORT_AVG] = "mean on a rank",    [SORT_MIN] = "min on a rank",
        [SORT_MAX] = "max on a rank",     [SORT_COUNT] = "count on a rank",
        [SORT_P50] = "p50 on a rank",     [SORT_P99] = "p99 on a rank"};
    struct spread *spreads = calloc(view->stats->row_count, sizeof *spreads);
    out->failed |= !spreads;
    if (!spreads)
        return;
    struct grid grid = {
        .columns = {{"ranks", 1}, {"least", 2}, {"median", 3}, {"most", 5}, {"on rank", 4}},
        .column_count = 5};
    size_t count = find_spreads(view, spreads);
    grid_add_heading(&grid, headings[compared_key(view)]);
    for (size_t i = 0; i < MIN(count, view->top); i++)
        add_spread(&grid, compared_key(view), &spreads[i]);
    if (count > view->top)
        grid_take_rest(&grid, &(struct buffer){0}, count - view->top, NULL);
    breakdown_put_grid(view, &grid, out);
    free(spreads);
}

/* ---- Each rank ---- */

static int compare_by_rank(const void *left, const void *right, void *view)
{
    int order = COMPARE(source_of(left)->group, source_of(right)->group);
    return order ? order : breakdown_compare(view, left, right);
}

static struct buffer name_rank(const struct rank_group *group)
{
    struct buffer name = {0};
    if (!group->rank.is_known)
        buffer_put_text(&name, "no rank");
    else
        buffer_printf(&name, "rank %" PRIu32 "%s%s", group->rank.number, *group->host ? " on " : "",
                      group->host);
    return name;
}

static void put_sections(struct stats_view *view, struct buffer *out)
{
    const struct breakdown_row *rows = view->rows;
    struct grid grid = span_grid(view->sort_key);
    qsort_r(view->rows, view->row_count, sizeof *rows, compare_by_rank, view);
    for (size_t first = 0, end = 0; first < view->row_count; first = end) {
        const struct rank_group *group = source_of(&rows[first])->group;
        while (end < view->row_count && source_of(&rows[end])->group == group)
            end++;
        struct buffer name = name_rank(group);
        breakdown_add_section(&grid, view, &name, rows + first, end - first, group->self_ns);
    }
    breakdown_put_grid(view, &grid, out);
}

static void put_table(const struct stats_view *view, struct buffer *out)
{
    struct stats_view order = *view;
    const struct rank_stats *stats = view->analysis;
    size_t ranks = count_ranks(stats);
    if (ranks > FEW_RANKS) {
        struct buffer text = {0};
        buffer_printf(&text,
                      "%s ranks are too many to list: --format json or csv has each one's rows",
                      format_count((int64_t)ranks).text);
        buffer_put_text(&text, ranks < stats->group_count ? ", and those of no rank." : ".");
        display_take_paragraph(out, &text, view->width);
        buffer_free(&text);
    }
    if (ranks > 1)
        put_spreads(&order, out);
    if (ranks <= FEW_RANKS)
        put_sections(&order, out);
}

const struct breakdown rank_breakdown = {
    .keys = {"rank", "host"},
    .usual_order = "total",
    .count_rows = count_rows,
    .row = row_at,
    .fields = fill_fields,
    .advice = advice,
    .put_table = put_table,
};
