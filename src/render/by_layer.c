/* Layers as rows, and as a tree under the few that take the most time themselves. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "render/breakdown.h"
#include "render/display.h"

enum {
    LEADERS = 3,
    NOTABLE_PART = 20, /* a twentieth */
    DEEPEST_INDENT = 16,
    ESSENTIAL_FIGURES_WIDTH = 46, /* paths are shortened sooner than figures get less than this */
};

static int64_t kept_bytes(const int64_t *measures)
{
    return measures[LAYER_TAKEN_BYTES] - measures[LAYER_FREED_BYTES];
}

static int64_t gpu_kept_bytes(const int64_t *measures)
{
    return measures[LAYER_GPU_TAKEN_BYTES] - measures[LAYER_GPU_FREED_BYTES];
}

static int64_t mean_of(int64_t sum, size_t count)
{
    int64_t divisor = (int64_t)count, twice_rest = sum % divisor * 2;
    return sum / divisor + (twice_rest >= divisor) - (twice_rest <= -divisor);
}

/* ---- Rows ---- */

static struct breakdown_row row_on(const struct layer *layer, enum layer_basis basis)
{
    struct breakdown_row row = breakdown_row_of(layer->row, layer);
    row.figures[SORT_COUNT] = layer->figures[basis].calls;
    row.figures[SORT_TOTAL] = layer_time_ns(layer->figures[basis].total);
    row.figures[SORT_SELF] = layer_time_ns(layer->figures[basis].own);
    return row;
}

static size_t count_rows(const void *analysis)
{
    return ((const struct layer_stats *)analysis)->tree.selected_count;
}

static struct breakdown_row row_at(const void *analysis, size_t index)
{
    return row_on(((const struct layer_stats *)analysis)->tree.layers[index], IN_WHOLE_TRACE);
}

static void fill_fields(const void *analysis, const struct breakdown_row *row, struct field *fields)
{
    const struct layer *layer = row->source;
    const int64_t *total = layer->figures[IN_WHOLE_TRACE].total;
    size_t steps = ((const struct layer_stats *)analysis)->cursor.steps->count;
    *fields++ = text_field(layer->parent ? layer->parent->row->name : NULL);
    *fields++ = integer_field(total[LAYER_FORWARD_NS]);
    *fields++ = integer_field(total[LAYER_BACKWARD_NS]);
    *fields++ = integer_field(total[LAYER_ALLOCATED_BYTES]);
    *fields++ = integer_field(layer->figures[IN_WHOLE_TRACE].own[LAYER_ALLOCATED_BYTES]);
    *fields++ = integer_field(kept_bytes(total));
    *fields++ = integer_field(total[LAYER_GPU_ALLOCATED_BYTES]);
    *fields++ = integer_field(gpu_kept_bytes(total));
    for (size_t pass = LAYER_FORWARD_NS; steps && pass <= LAYER_BACKWARD_NS; pass++)
        *fields++ = integer_field(mean_of(layer->figures[IN_STEPS].total[pass], steps));
}

static const char *advice(const void *analysis)
{
    return count_rows(analysis) ? NULL
                                : "No layers were recorded. To get them, set profile_layers=true: "
                                  "opscope run --set profile_layers=true -- COMMAND (with "
                                  "torch.profiler, pass with_stack=True)";
}

/* ---- The table ---- */

enum column { CALLS, TOTAL, SELF, SHARE, FORWARD, BACKWARD, ALLOCATED, KEPT, GPU_ALLOCATED };

#define NO_LINE SIZE_MAX

/* A layer's place in the tree as it is printed. */
struct line {
    size_t first_child;
    size_t next_sibling;
    size_t rank; /* among its siblings */
    size_t later_siblings;
};

struct table {
    struct stats_view view; /* a copy, for its order */
    const struct layer_stats *stats;
    enum layer_basis basis;
    size_t divisor;
    int64_t sums[LAYER_BASES][LAYER_MEASURES];
    struct breakdown_row *rows;
    struct line *lines; /* by the layer's index. The last is the parent of the roots */
    struct grid grid;
};

static int64_t outside_steps_ns(const struct table *table)
{
    return layer_time_ns(table->sums[IN_WHOLE_TRACE]) - layer_time_ns(table->sums[IN_STEPS]);
}

/* Means per step would hide where the time went if much of it is outside steps, or if most of the
 * slowest layer's is. The view's rows are the selected layers. */
static bool steps_tell_the_story(const struct table *table)
{
    const struct layer *slowest = table->view.rows[0].source;
    for (size_t i = 1; i < table->view.row_count; i++)
        if (table->view.rows[i].figures[SORT_SELF] >
            layer_time_ns(slowest->figures[IN_WHOLE_TRACE].own))
            slowest = table->view.rows[i].source;
    return layer_time_ns(table->sums[IN_STEPS]) &&
           outside_steps_ns(table) <= layer_time_ns(table->sums[IN_WHOLE_TRACE]) / NOTABLE_PART &&
           layer_time_ns(slowest->figures[IN_STEPS].own) >=
               layer_time_ns(slowest->figures[IN_WHOLE_TRACE].own) / 2;
}

static void add_up(struct table *table)
{
    const struct layer_tree *tree = &table->stats->tree;
    for (size_t i = 0; i < tree->count; i++)
        for (size_t basis = 0; !tree->layers[i]->parent && basis < LAYER_BASES; basis++)
            for (size_t measure = 0; measure < LAYER_MEASURES; measure++)
                saturating_add(&table->sums[basis][measure],
                               tree->layers[i]->figures[basis].total[measure]);
    table->basis = steps_tell_the_story(table) ? IN_STEPS : IN_WHOLE_TRACE;
    table->divisor = table->basis == IN_STEPS ? table->stats->cursor.steps->count : 1;
    table->view.row_count = tree->shown_count;
    for (size_t i = 0; i < tree->shown_count; i++)
        table->rows[i] = row_on(tree->layers[i], table->basis);
}

static void choose_columns(struct table *table, const struct stats_view *view)
{
    table->grid = (struct grid){.columns = {{"calls", 1},
                                            {"total", 10},
                                            {"self", 7},
                                            {"share", 3},
                                            {"forward", 9},
                                            {"backward", 8},
                                            {"allocated", 6},
                                            {"kept", 4},
                                            {"gpu alloc", 5},
                                            {"gpu kept", 2}},
                                .column_count = ALLOCATED};
    const int64_t *sums = table->sums[table->basis];
    bool is_mixed = sums[LAYER_GPU_ALLOCATED_BYTES] &&
                    sums[LAYER_GPU_ALLOCATED_BYTES] < sums[LAYER_ALLOCATED_BYTES];
    if (table->stats->has_memory)
        table->grid.column_count += is_mixed ? 4 : 2;
    if (view->has_sort_key && (view->sort_key == SORT_COUNT || view->sort_key == SORT_SELF))
        table->grid.columns[view->sort_key == SORT_COUNT ? CALLS : SELF].importance = INT_MAX;
    table->grid.readable_name_width = view->width - MIN(view->width, ESSENTIAL_FIGURES_WIDTH);
}

static struct figure bytes_figure(const struct table *table, int64_t bytes)
{
    return format_bytes((struct number){.integer = mean_of(bytes, table->divisor)});
}

static struct figure time_figure(const struct table *table, int64_t time_ns)
{
    int64_t mean_ns = mean_of(time_ns, table->divisor);
    return time_ns && !mean_ns ? (struct figure){"<1 ns"} : format_duration(mean_ns);
}

static bool ran_only_outside(const struct table *table, const struct layer *layer)
{
    return !layer_time_ns(layer->figures[table->basis].total) &&
           layer_time_ns(layer->figures[IN_WHOLE_TRACE].total);
}

/* `shared` is the column whose share is given. */
static void add_layer(struct table *table, const struct layer *layer, struct buffer *name,
                      enum column shared)
{
    const struct layer_figures *figures = &layer->figures[table->basis];
    const int64_t *total = figures->total;
    struct figure cells[GRID_MAX_COLUMNS] = {
        format_count(figures->calls),
        time_figure(table, layer_time_ns(total)),
        time_figure(table, layer_time_ns(figures->own)),
        format_share(layer_time_ns(shared == SELF ? figures->own : total),
                     layer_time_ns(table->sums[table->basis])),
        time_figure(table, total[LAYER_FORWARD_NS]),
        time_figure(table, total[LAYER_BACKWARD_NS]),
        bytes_figure(table, total[LAYER_ALLOCATED_BYTES]),
        bytes_figure(table, kept_bytes(total)),
        bytes_figure(table, total[LAYER_GPU_ALLOCATED_BYTES]),
        bytes_figure(table, gpu_kept_bytes(total)),
    };
    if (!total[LAYER_BACKWARD_NS])
        cells[BACKWARD] = (struct figure){"-"};
    if (!figures->calls && !layer_time_ns(figures->own))
        cells[CALLS] = cells[SELF] = (struct figure){"-"};
    for (size_t i = 0; ran_only_outside(table, layer) && i < GRID_MAX_COLUMNS; i++)
        cells[i] = i == TOTAL ? (struct figure){"no step"} : (struct figure){"-"};
    grid_take_line(&table->grid, name, cells);
}

static int compare_rows(const void *left, const void *right, void *view)
{
    return breakdown_compare(view, left, right);
}

static void sort_rows(struct table *table, enum sort_key key, bool ascending)
{
    table->view.sort_key = key;
    table->view.ascending = ascending;
    qsort_r(table->rows, table->view.row_count, sizeof *table->rows, compare_rows, &table->view);
}

static const char *path_of(const struct layer *layer)
{
    return *layer->row->name ? layer->row->name : "\"\"";
}

static void add_leaders(struct table *table)
{
    sort_rows(table, SORT_SELF, false);
    grid_add_heading(&table->grid, "most time of their own");
    for (size_t i = 0, added = 0; i < table->view.row_count; i++) {
        const struct layer *layer = table->rows[i].source;
        if (added == MIN(table->view.top, LEADERS) || (added && !table->rows[i].figures[SORT_SELF]))
            break;
        if (layer->index >= table->stats->tree.selected_count)
            continue;
        added++;
        struct buffer name = {0};
        buffer_put_text(&name, path_of(layer));
        add_layer(table, layer, &name, SELF);
    }
}

static struct line *parent_line(const struct table *table, const struct layer *layer)
{
    return &table->lines[layer->parent ? layer->parent->index : table->view.row_count];
}

/* The rows are sorted. */
static void link_lines(struct table *table)
{
    size_t count = table->view.row_count;
    for (size_t i = 0; i <= count; i++)
        table->lines[i].first_child = NO_LINE;
    for (size_t left = count; left > 0; left--) {
        const struct layer *layer = table->rows[left - 1].source;
        struct line *line = &table->lines[layer->index], *parent = parent_line(table, layer);
        line->next_sibling = parent->first_child;
        if (line->next_sibling != NO_LINE)
            line->later_siblings = table->lines[line->next_sibling].later_siblings + 1;
        parent->first_child = layer->index;
    }
}

static struct buffer indented(size_t depth)
{
    struct buffer name = {0};
    buffer_repeat(&name, ' ', 2 * MIN(depth, DEEPEST_INDENT));
    return name;
}

/* Where paths would crowd out the figures, what the parent's line says is left out of them. */
static bool whole_paths_fit(const struct table *table)
{
    for (size_t i = 0; i < table->view.row_count; i++) {
        const struct layer *layer = table->rows[i].source;
        size_t width = display_width(layer->row->name);
        for (size_t depth = 0; layer->parent && depth < DEEPEST_INDENT; depth++, width += 2)
            layer = layer->parent;
        if (width > table->grid.readable_name_width)
            return false;
    }
    return true;
}

static void add_tree(struct table *table)
{
    struct layer *const *layers = table->stats->tree.layers;
    bool has_whole_paths = whole_paths_fit(table);
    link_lines(table);
    grid_add_heading(&table->grid, "layer");
    size_t depth = 0;
    for (size_t at = table->lines[table->view.row_count].first_child; at != NO_LINE;) {
        const struct layer *layer = layers[at];
        bool is_whole = has_whole_paths || layer->top == layer;
        struct buffer name = indented(depth);
        buffer_put_text(&name, path_of(layer) + (is_whole ? 0 : strlen(layer->parent->row->name)));
        add_layer(table, layer, &name, TOTAL);

        at = table->lines[at].first_child;
        depth++;
        for (; at == NO_LINE && layer; layer = layer->parent) {
            const struct line *line = &table->lines[layer->index];
            depth--;
            if (line->later_siblings && line->rank + 1 < table->view.top) {
                at = line->next_sibling;
                table->lines[at].rank = line->rank + 1;
            } else if (line->later_siblings) {
                name = indented(depth);
                grid_take_rest(&table->grid, &name, line->later_siblings, NULL);
            }
        }
    }
}

static void put_basis(const struct table *table, struct buffer *out)
{
    const struct steps *steps = table->stats->cursor.steps;
    int64_t outside_ns = outside_steps_ns(table);
    if (table->basis != IN_STEPS && (!steps->count || !outside_ns))
        return;
    struct buffer text = {0};
    if (table->basis != IN_STEPS) {
        buffer_printf(&text,
                      "Times and sizes are sums, not means per step: %s of the time in layers is "
                      "outside any step. --steps %" PRId64 "- has the steps alone",
                      format_share(outside_ns, layer_time_ns(table->sums[IN_WHOLE_TRACE])).text,
                      steps->items[0].number);
    } else {
        buffer_put_text(&text, "Times and sizes are means per step, over ");
        put_counted(&text, (int64_t)table->divisor, "step");
        if (outside_ns)
            buffer_printf(&text, ". They leave out %s of layers that ran outside any step",
                          format_duration(outside_ns).text);
    }
    buffer_put_char(&text, '.');
    display_take_paragraph(out, &text, table->view.width);
    buffer_free(&text);
}

static int64_t own_bytes(const struct table *table, const struct layer *layer)
{
    return layer->figures[table->basis].own[LAYER_ALLOCATED_BYTES];
}

static void put_memory_leader(const struct table *table, struct buffer *out)
{
    const struct layer *leader = NULL;
    for (size_t i = 0; i < table->view.row_count; i++) {
        const struct layer *layer = table->rows[i].source;
        if (layer->index < table->stats->tree.selected_count &&
            (!leader || own_bytes(table, layer) > own_bytes(table, leader)))
            leader = layer;
    }
    if (!leader || !own_bytes(table, leader))
        return;
    struct buffer line = {0};
    buffer_printf(&line, "Allocates the most itself: %s, %s", path_of(leader),
                  bytes_figure(table, own_bytes(table, leader)).text);
    buffer_put_char(out, '\n');
    display_take_line(out, &line, table->view.width);
}

static void put_table(const struct stats_view *view, struct buffer *out)
{
    size_t count = ((const struct layer_stats *)view->analysis)->tree.shown_count;
    struct table table = {.view = *view,
                          .stats = view->analysis,
                          .rows = calloc(count, sizeof *table.rows),
                          .lines = calloc(count + 1, sizeof *table.lines)};
    if (table.rows && table.lines) {
        add_up(&table);
        put_basis(&table, out);
        choose_columns(&table, view);
        add_leaders(&table);
        sort_rows(&table, view->has_sort_key ? view->sort_key : SORT_TOTAL, view->ascending);
        add_tree(&table);
        breakdown_put_grid(view, &table.grid, out);
        put_memory_leader(&table, out);
    } else {
        out->failed = true;
    }
    free(table.rows);
    free(table.lines);
}

const struct breakdown layer_breakdown = {
    .keys = {"parent", "forward_ns", "backward_ns", "allocated_bytes", "self_allocated_bytes",
             "kept_bytes", "gpu_allocated_bytes", "gpu_kept_bytes", "forward_per_step_ns",
             "backward_per_step_ns"},
    .usual_order = "self",
    .count_rows = count_rows,
    .row = row_at,
    .fields = fill_fields,
    .advice = advice,
    .put_table = put_table,
};
