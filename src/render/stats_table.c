/* opscope's own table: what is unfinished or missing first, then a section for each category.
 * Apart from names it is ASCII, since it ends up in logs and on terminals of every kind. */
#include <limits.h>
#include <stdlib.h>

#include "event/job.h"
#include "render/breakdown.h"
#include "render/display.h"
#include "render/grid.h"
#include "render/stats_view.h"

enum part { PART_JOBS, PART_SPANS, PART_FRAMES, PART_COUNTERS, PART_MARKERS, PARTS };

enum span_column { COUNT, TOTAL, SELF, SHARE_OR_RATE, MEAN, P50, P99, MAXIMUM, QUEUED };

static const struct grid empty_grids[PARTS] = {
    [PART_SPANS] = {.columns = {{"count", 7},
                                {"total", 8},
                                {"self", 6},
                                {"share", 5},
                                {"mean", 4},
                                {"p50", 2},
                                {"p99", 3},
                                {"max", 1}},
                    .column_count = 8},
    [PART_FRAMES] = {.columns = {{"count", 7},
                                 {"total", 5},
                                 {"self", 1},
                                 {"rate", 8},
                                 {"mean", 6},
                                 {"p50", 3},
                                 {"p99", 4},
                                 {"max", 2}},
                     .column_count = 8},
    [PART_COUNTERS] =
        {.columns = {{"samples", 2}, {"last", 5}, {"min", 1}, {"mean", 3}, {"max", 4}},
         .column_count = 5},
    [PART_MARKERS] = {.columns = {{"count", 1}}, .column_count = 1},
};

/* The entries of one category in one part. */
struct section {
    enum part part;
    const char *category;
    const struct entry *entries;
    size_t entry_count;
    int64_t self_ns;
};

static enum part part_of(const struct entry *entry)
{
    if (entry->kind == ENTRY_SPANS)
        return stats_row_is_frame(entry->row) ? PART_FRAMES : PART_SPANS;
    return entry->kind == ENTRY_COUNTER ? PART_COUNTERS : PART_MARKERS;
}

/* ---- Order ---- */

static int compare_groups(const struct entry *a, const struct entry *b)
{
    int order = COMPARE(a->kind, b->kind);
    return order ? order : strcmp(a->row->category, b->row->category);
}

static int compare_entries(const void *left, const void *right, void *view)
{
    const struct entry *a = left, *b = right;
    int order = compare_groups(a, b);
    order = order ? order : stats_view_compare(view, a, b);
    return order ? order : strcmp(a->row->name, b->row->name);
}

static int precedence_of(const char *category)
{
    if (strcmp(category, CATEGORY_OPERATOR) == 0)
        return 0;
    return strcmp(category, CATEGORY_CUSTOM_OPERATOR) == 0 ? 1 : 2;
}

static int compare_sections(const void *left, const void *right)
{
    const struct section *a = left, *b = right;
    int order = COMPARE(MAX(a->part, PART_SPANS), MAX(b->part, PART_SPANS));
    order = order ? order : precedence_of(a->category) - precedence_of(b->category);
    order = order ? order : COMPARE(b->self_ns, a->self_ns);
    return order ? order : strcmp(a->category, b->category);
}

static bool is_layers(const char *category)
{
    return strcmp(category, CATEGORY_LAYER) == 0 || strcmp(category, CATEGORY_LAYER_BACKWARD) == 0;
}

static bool is_left_out(const struct stats_view *view, const struct section *section)
{
    return view->is_brief &&
           (is_layers(section->category) || strcmp(section->category, CATEGORY_JOB) == 0);
}

/* `sections` has room for one an entry. Returns how many there are. */
static size_t find_sections(struct stats_view *view, struct section *sections)
{
    /* A layer's work is in its operators, so its self time says little. */
    for (struct entry *entry = view->entries; entry < view->entries + view->entry_count; entry++)
        if (!view->has_sort_key && is_layers(entry->row->category))
            entry->sort_value = entry_value(entry, SORT_TOTAL);
    stats_view_sort(view, compare_entries);
    size_t count = 0;
    for (size_t i = 0; i < view->entry_count; i++) {
        const struct entry *entry = &view->entries[i];
        if (i == 0 || compare_groups(entry - 1, entry) != 0)
            sections[count++] = (struct section){part_of(entry), entry->row->category, entry, 0, 0};
        sections[count - 1].entry_count++;
        if (entry->kind == ENTRY_SPANS)
            saturating_add(&sections[count - 1].self_ns, entry->row->spans.self_ns);
        if (sections[count - 1].part == PART_SPANS && entry->row->spans.queued_count)
            sections[count - 1].part = PART_JOBS;
    }
    qsort(sections, count, sizeof *sections, compare_sections);
    return count;
}

/* ---- Sections ---- */

static void add_heading(struct grid *grid, const struct section *section)
{
    static const struct {
        const char *suffix; /* of the category, which `label` says in its place */
        const char *label;
    } parts[PARTS] = {
        [PART_JOBS] = {"", ""},
        [PART_SPANS] = {"", ""},
        [PART_FRAMES] = {CATEGORY_FRAME_SUFFIX, " (frames)"},
        [PART_COUNTERS] = {"", " (counters)"},
        [PART_MARKERS] = {CATEGORY_MARKER_SUFFIX, " (markers)"},
    };
    size_t length = strlen(section->category);
    if (text_has_suffix(section->category, parts[section->part].suffix))
        length -= strlen(parts[section->part].suffix);
    struct buffer title = {0};
    buffer_append(&title, section->category, length);
    if (!length)
        buffer_put_text(&title, "no category");
    buffer_put_text(&title, parts[section->part].label);
    grid_take_heading(grid, &title);
}

static void fill_span_cells(struct figure *cells, const struct stats_view *view,
                            const struct section *section, const struct span_stats *spans)
{
    cells[TOTAL] = format_duration(spans->total_ns);
    cells[SELF] = format_duration(spans->self_ns);
    cells[SHARE_OR_RATE] = section->part == PART_FRAMES
                               ? format_rate(span_stats_rate_hz(spans))
                               : format_share(spans->self_ns, section->self_ns);
    cells[MEAN] = format_duration(span_stats_mean_ns(spans));
    cells[P50] = format_duration(span_stats_percentile_ns(spans, 50));
    cells[P99] = format_duration(span_stats_percentile_ns(spans, 99));
    cells[MAXIMUM] = format_duration(view->sort_key == SORT_MIN ? spans->min_ns : spans->max_ns);
    if (spans->queued_count)
        cells[QUEUED] = format_duration(spans->queued_ns / spans->queued_count);
}

static void fill_counter_cells(struct figure *cells, const struct stats_row *row)
{
    const struct counter_stats *counter = row->counter;
    const struct number values[] = {counter->last, counter->min, counter_stats_mean(counter),
                                    counter->max};
    bool is_memory = strcmp(row->category, CATEGORY_MEMORY) == 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        cells[i + 1] = is_memory ? format_bytes(values[i]) : format_number(values[i]);
}

/* The line for the rows that `top` cuts, with those of their figures that can be added up. */
static void add_rest(struct grid *grid, const struct section *section, size_t shown)
{
    int64_t count = 0, self_ns = 0;
    for (size_t i = shown; i < section->entry_count; i++) {
        saturating_add(&count, entry_count_of(&section->entries[i]));
        saturating_add(&self_ns, section->entries[i].row->spans.self_ns);
    }
    struct figure cells[GRID_MAX_COLUMNS] = {format_count(count)};
    if (section->part <= PART_SPANS) {
        cells[SELF] = format_duration(self_ns);
        cells[SHARE_OR_RATE] = format_share(self_ns, section->self_ns);
    }
    grid_take_rest(grid, &(struct buffer){0}, section->entry_count - shown, cells);
}

static void add_section(struct grid *grid, const struct stats_view *view,
                        const struct section *section)
{
    add_heading(grid, section);
    size_t shown = MIN(section->entry_count, view->top);
    for (size_t i = 0; i < shown; i++) {
        const struct entry *entry = &section->entries[i];
        struct figure cells[GRID_MAX_COLUMNS] = {format_count(entry_count_of(entry))};
        if (entry->kind == ENTRY_SPANS)
            fill_span_cells(cells, view, section, &entry->row->spans);
        else if (entry->kind == ENTRY_COUNTER)
            fill_counter_cells(cells, entry->row);
        grid_add_line(grid, *entry->row->name ? entry->row->name : "\"\"", cells);
    }
    if (shown < section->entry_count)
        add_rest(grid, section, shown);
}

/* The column that explains the order is the last to go. The minimum has none, and borrows one. */
static void keep_sorted_column(struct grid *grid, enum sort_key key)
{
    static const enum span_column columns[SORT_KEYS] = {
        [SORT_TOTAL] = TOTAL, [SORT_SELF] = SELF,   [SORT_AVG] = MEAN,
        [SORT_MIN] = MAXIMUM, [SORT_MAX] = MAXIMUM, [SORT_COUNT] = COUNT,
        [SORT_P50] = P50,     [SORT_P99] = P99,     [SORT_NAME] = TOTAL,
    };
    grid->columns[columns[key]].importance = INT_MAX;
    if (key == SORT_MIN)
        grid->columns[MAXIMUM].title = "min";
}

struct grid span_grid(enum sort_key key)
{
    struct grid grid = empty_grids[PART_SPANS];
    keep_sorted_column(&grid, key);
    return grid;
}

static void put_sections(struct stats_view *view, struct buffer *out)
{
    struct section *sections = calloc(view->entry_count + 1, sizeof *sections);
    if (!sections) {
        out->failed = true;
        return;
    }
    struct grid grids[PARTS];
    memcpy(grids, empty_grids, sizeof grids);
    keep_sorted_column(&grids[PART_SPANS], view->sort_key);
    keep_sorted_column(&grids[PART_FRAMES], view->sort_key);
    grids[PART_JOBS] = grids[PART_SPANS];
    grids[PART_JOBS].columns[grids[PART_JOBS].column_count++] =
        (struct grid_column){"mean queued", 5};
    size_t count = find_sections(view, sections);
    for (size_t i = 0; i < count; i++)
        if (!is_left_out(view, &sections[i]))
            add_section(&grids[sections[i].part], view, &sections[i]);
    if (sections[0].part == PART_SPANS) { /* jobs lead only if the first section is theirs */
        struct grid jobs = grids[PART_JOBS];
        grids[PART_JOBS] = grids[PART_SPANS];
        grids[PART_SPANS] = jobs;
    }
    free(sections);

    grids_render(grids, PARTS, view->width, out);
    for (size_t part = 0; part < PARTS; part++)
        grid_free(&grids[part]);
}

/* ---- The sentences above them ---- */

static void put_warnings(const struct stats_view *view, struct buffer *text, struct buffer *out)
{
    const struct stats *stats = view->stats;
    if (stats->dropped) {
        buffer_put_text(text, "Warning: ");
        put_counted(text, stats->dropped, "event");
        buffer_put_text(text, " dropped in ");
        put_counted(text, stats->gap_count, "gap");
        buffer_put_text(text, ", so counts and totals are too low.");
        display_take_paragraph(out, text, view->width);
    }
    if (stats->damaged)
        display_put_wrapped(
            out,
            "Warning: the trace is damaged, cut short or not yet whole, so events are missing.",
            view->width);
    if (stats->out_of_memory)
        display_put_wrapped(out, "Warning: memory ran out, so these figures are incomplete.",
                            view->width);
    if (stats->folded_names) {
        buffer_put_text(text, "Warning: ");
        put_counted(text, stats->folded_names, "name");
        buffer_put_text(text, " past max_names folded into \"" NAME_FOLDED "\".");
        display_take_paragraph(out, text, view->width);
    }
}

static void put_interval(const struct stats_view *view, struct buffer *text, struct buffer *out)
{
    static const char *const nouns[] = {
        [ENTRY_SPANS] = "span", [ENTRY_COUNTER] = "counter sample", [ENTRY_MARKERS] = "marker"};
    int64_t counts[COUNT_OF(nouns)] = {0};
    for (size_t i = 0; i < view->entry_count; i++)
        saturating_add(&counts[view->entries[i].kind], entry_count_of(&view->entries[i]));
    for (size_t kind = 0; kind < COUNT_OF(nouns); kind++) {
        if (!counts[kind])
            continue;
        buffer_put_text(text, text->size ? ", " : "");
        put_counted(text, counts[kind], nouns[kind]);
    }
    if (!view->entry_count)
        buffer_put_text(text, view->unfinished_count ? "No span finished"
                              : view->is_selection   ? "No events selected"
                                                     : "No events recorded");
    const struct stats *stats = view->stats;
    if (stats->from_ns <= stats->to_ns)
        buffer_printf(text, " in %s", format_duration(stats->to_ns - stats->from_ns).text);
    if (stats->kept_from_ns)
        buffer_printf(text, ", the whole run. keep_last has left the last %s on the timeline.",
                      format_duration(MAX(stats->to_ns - stats->kept_from_ns, 0)).text);
    display_take_paragraph(out, text, view->width);
}

void render_stats_table(struct stats_view *view, struct buffer *out)
{
    render_unfinished(view, out);
    struct buffer text = {0};
    size_t size_before = out->size;
    put_warnings(view, &text, out);
    if (out->size > size_before)
        buffer_put_char(out, '\n');
    put_interval(view, &text, out);
    buffer_free(&text);
    if (!view->breakdown) {
        put_sections(view, out);
        return;
    }
    const char *advice = breakdown_advice(view->breakdown, view->analysis, view->is_selection);
    if (advice)
        display_put_wrapped(out, advice, view->width);
    if (view->row_count)
        view->breakdown->put_table(view, out);
}
