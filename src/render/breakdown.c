#include "render/breakdown.h"

#include <stdlib.h>

enum { READABLE_ROW_WIDTH = 40 }; /* a name with its category */

struct breakdown_row breakdown_row_of(const struct stats_row *row, const void *source)
{
    const struct span_stats *spans = &row->spans;
    if (!spans->count)
        return (struct breakdown_row){row->category, row->name, .source = source};
    return (struct breakdown_row){row->category,
                                  row->name,
                                  {[SORT_TOTAL] = spans->total_ns,
                                   [SORT_SELF] = spans->self_ns,
                                   [SORT_AVG] = span_stats_mean_ns(spans),
                                   [SORT_MIN] = spans->min_ns,
                                   [SORT_MAX] = spans->max_ns,
                                   [SORT_COUNT] = spans->count,
                                   [SORT_P50] = span_stats_percentile_ns(spans, 50),
                                   [SORT_P99] = span_stats_percentile_ns(spans, 99)},
                                  source};
}

static int compare_fields(const struct stats_view *view, const struct breakdown_row *a,
                          const struct breakdown_row *b)
{
    struct field left[BREAKDOWN_MAX_FIELDS] = {0}, right[BREAKDOWN_MAX_FIELDS] = {0};
    view->breakdown->fields(view->analysis, a, left);
    view->breakdown->fields(view->analysis, b, right);
    int order = 0;
    for (size_t i = 0; !order && view->breakdown->keys[i]; i++) {
        order = strcmp(text_of(left[i].text).data, text_of(right[i].text).data);
        order = order ? order : COMPARE(left[i].integer, right[i].integer);
    }
    return order;
}

int breakdown_compare(const struct stats_view *view, const struct breakdown_row *a,
                      const struct breakdown_row *b)
{
    const struct breakdown_row *first = view->ascending ? a : b, *second = view->ascending ? b : a;
    enum sort_key key = view->sort_key;
    int order = key == SORT_NAME ? strcmp(first->name, second->name)
                                 : COMPARE(first->figures[key], second->figures[key]);
    order = order ? order : strcmp(a->category, b->category);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : compare_fields(view, a, b);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct stats_view *view = context;
    bool goes_by_fields = !view->has_sort_key && !view->breakdown->usual_order;
    return goes_by_fields ? compare_fields(view, left, right)
                          : breakdown_compare(view, left, right);
}

const char *breakdown_advice(const struct breakdown *breakdown, const void *analysis,
                             bool is_selection)
{
    if (is_selection && !breakdown->count_rows(analysis))
        return "The selection has no rows of this kind. Without it, you will see whether any were "
               "recorded.";
    return breakdown->advice(analysis);
}

bool breakdown_build(struct stats_view *view)
{
    size_t count = view->breakdown->count_rows(view->analysis);
    view->rows = calloc(count + 1, sizeof *view->rows);
    if (!view->rows)
        return false;
    for (; view->row_count < count; view->row_count++)
        view->rows[view->row_count] = view->breakdown->row(view->analysis, view->row_count);
    qsort_r(view->rows, count, sizeof *view->rows, compare_rows, view);
    return true;
}

void breakdown_add_line(struct grid *grid, const struct stats_view *view, struct buffer *name,
                        const struct breakdown_row *row, int64_t all_self_ns)
{
    const int64_t *figures = row->figures;
    const struct figure cells[] = {
        format_count(figures[SORT_COUNT]),
        format_duration(figures[SORT_TOTAL]),
        format_duration(figures[SORT_SELF]),
        format_share(figures[SORT_SELF], all_self_ns),
        format_duration(figures[SORT_AVG]),
        format_duration(figures[SORT_P50]),
        format_duration(figures[SORT_P99]),
        format_duration(figures[view->sort_key == SORT_MIN ? SORT_MIN : SORT_MAX])};
    grid_take_line(grid, name, cells);
}

void breakdown_put_name(struct buffer *out, const struct breakdown_row *row)
{
    buffer_put_text(out, *row->name ? row->name : "\"\"");
    if (*row->category && strcmp(row->category, CATEGORY_OPERATOR) != 0)
        buffer_printf(out, "  [%s]", row->category);
}

void breakdown_add_section(struct grid *grid, const struct stats_view *view, struct buffer *heading,
                           const struct breakdown_row *rows, size_t count, int64_t all_self_ns)
{
    struct buffer name = {0};
    grid->readable_name_width = READABLE_ROW_WIDTH;
    grid_take_heading(grid, heading);
    for (const struct breakdown_row *row = rows; row < rows + MIN(count, view->top); row++) {
        breakdown_put_name(&name, row);
        breakdown_add_line(grid, view, &name, row, all_self_ns);
    }
    if (count > view->top)
        grid_take_rest(grid, &name, count - view->top, NULL);
}

void breakdown_put_grid(const struct stats_view *view, struct grid *grid, struct buffer *out)
{
    grids_render(grid, 1, view->width, out);
    grid_free(grid);
}

size_t split_count_rows(const void *analysis)
{
    return ((const struct split_stats *)analysis)->row_count;
}

struct breakdown_row split_row_at(const void *analysis, size_t index)
{
    const struct split_row *split = &((const struct split_stats *)analysis)->rows[index];
    return breakdown_row_of(split->row, split->group);
}
