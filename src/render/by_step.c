/* A row for each step. */
#include <inttypes.h>

#include "render/breakdown.h"
#include "render/display.h"

enum { WARM_UP_FACTOR = 2 }; /* times the median */

static const struct steps *steps_of(const void *analysis)
{
    return ((const struct step_work *)analysis)->cursor.steps;
}

static const struct step_figures *figures_of(const struct step_work *work, const struct step *step)
{
    return &work->figures[step - work->cursor.steps->items];
}

static size_t count_rows(const void *analysis)
{
    return steps_of(analysis)->count;
}

static struct breakdown_row row_at(const void *analysis, size_t index)
{
    const struct steps *steps = steps_of(analysis);
    const struct step *step = &steps->items[index];
    const struct stepping_process *process = &steps->processes[step->process];
    struct breakdown_row row = {process->category, process->name, .source = step};
    for (size_t key = 0; key < COUNT_OF(row.figures); key++)
        row.figures[key] = step->end_ns - step->start_ns;
    row.figures[SORT_COUNT] = 1;
    row.figures[SORT_SELF] = step->self_ns;
    return row;
}

static void fill_fields(const void *analysis, const struct breakdown_row *row, struct field *fields)
{
    const struct step *step = row->source;
    const struct stepping_process *process = &steps_of(analysis)->processes[step->process];
    const struct step_figures *figures = figures_of(analysis, step);
    *fields++ = integer_field(step->number);
    *fields++ = text_field(process->host);
    const int64_t integers[] = {process->pid,
                                step->start_ns,
                                figures->forward_ns,
                                figures->backward_ns,
                                figures->operator_ns,
                                figures->operator_count,
                                figures->allocated_bytes};
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        fields[i] = integer_field(integers[i]);
}

static const char *advice(const void *analysis)
{
    return count_rows(analysis) ? NULL : "No steps were recorded. To get them, " STEPS_ADVICE ".";
}

/* ---- The table ---- */

static void put_summary(const struct stats_view *view, struct buffer *out)
{
    const struct steps *steps = steps_of(view->analysis);
    struct span_stats times = {.min_ns = INT64_MAX};
    const struct step *slowest = view->rows[0].source;
    for (size_t i = 0; i < view->row_count; i++) {
        const struct step *step = view->rows[i].source;
        if (step->end_ns - step->start_ns > times.max_ns)
            slowest = step;
        out->failed |= !span_stats_add(&times, step->start_ns, step->end_ns, 0);
    }
    struct buffer text = {0};
    int64_t median_ns = span_stats_percentile_ns(&times, 50);
    put_counted(&text, times.count, "step");
    buffer_printf(&text, ": mean %s, p50 %s. The slowest is step %" PRId64 ", at %s.",
                  format_duration(span_stats_mean_ns(&times)).text, format_duration(median_ns).text,
                  slowest->number, format_duration(times.max_ns).text);
    const struct step *first = &steps->items[steps->processes[slowest->process].first];
    if (slowest == first && times.max_ns / WARM_UP_FACTOR > median_ns)
        buffer_printf(&text, " If that is warm-up, --steps %" PRIu64 "- leaves it out.",
                      (uint64_t)slowest->number + 1);
    display_take_paragraph(out, &text, view->width);
    buffer_free(&text);
    histogram_free(&times.durations);
}

enum column { TIME, FORWARD, BACKWARD, OPERATOR_TIME, OPERATORS, ALLOCATED, COLUMNS };

static void fill_values(const struct step_work *work, const struct step *step, int64_t *values)
{
    const struct step_figures *figures = figures_of(work, step);
    values[TIME] = step->end_ns - step->start_ns;
    values[FORWARD] = figures->forward_ns;
    values[BACKWARD] = figures->backward_ns;
    values[OPERATOR_TIME] = figures->operator_ns;
    values[OPERATORS] = figures->operator_count;
    values[ALLOCATED] = figures->allocated_bytes;
}

static struct figure format_value(enum column column, int64_t value)
{
    if (column == ALLOCATED)
        return format_bytes((struct number){.integer = value});
    return column == OPERATORS ? format_count(value) : format_duration(value);
}

/* Leaves out what was not recorded. */
static struct grid choose_columns(const struct stats_view *view, enum column *shown)
{
    static const struct grid_column columns[COLUMNS] = {{"time", 6},      {"forward", 5},
                                                        {"backward", 4},  {"in operators", 3},
                                                        {"operators", 1}, {"allocated", 2}};
    bool is_used[COLUMNS] = {[TIME] = true};
    for (size_t i = 0; i < view->row_count; i++) {
        int64_t values[COLUMNS];
        fill_values(view->analysis, view->rows[i].source, values);
        for (size_t column = 0; column < COLUMNS; column++)
            is_used[column] |= values[column] != 0;
    }
    struct grid grid = {0};
    for (enum column column = TIME; column < COLUMNS; column++) {
        if (is_used[column]) {
            shown[grid.column_count] = column;
            grid.columns[grid.column_count++] = columns[column];
        }
    }
    return grid;
}

static void put_table(const struct stats_view *view, struct buffer *out)
{
    const struct steps *steps = steps_of(view->analysis);
    bool has_several_processes = steps->items[0].process != steps->items[steps->count - 1].process;
    put_summary(view, out);
    enum column shown[COLUMNS] = {TIME};
    struct grid grid = choose_columns(view, shown);
    grid_add_heading(&grid, view->rows[0].name);
    for (size_t i = 0; i < MIN(view->row_count, view->top); i++) {
        const struct step *step = view->rows[i].source;
        const struct stepping_process *process = &steps->processes[step->process];
        int64_t values[COLUMNS];
        struct figure cells[COLUMNS];
        fill_values(view->analysis, step, values);
        for (size_t column = 0; column < grid.column_count; column++)
            cells[column] = format_value(shown[column], values[shown[column]]);
        struct buffer name = {0};
        buffer_printf(&name, "%" PRId64, step->number);
        if (has_several_processes)
            buffer_printf(&name, "  process %" PRId64 "%s%s", process->pid,
                          *process->host ? " on " : "", process->host);
        grid_take_line(&grid, &name, cells);
    }
    if (view->row_count > view->top)
        grid_take_rest(&grid, &(struct buffer){0}, view->row_count - view->top, NULL);
    breakdown_put_grid(view, &grid, out);
}

const struct breakdown step_breakdown = {
    .keys = {"step", "host", "pid", "start_ns", "forward_ns", "backward_ns", "operator_ns",
             "operator_count", "allocated_bytes"},
    .count_rows = count_rows,
    .row = row_at,
    .fields = fill_fields,
    .advice = advice,
    .put_table = put_table,
};
