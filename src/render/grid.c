#include "render/grid.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"
#include "render/display.h"

enum {
    GUTTER = 2,
    READABLE_NAME_WIDTH = 24, /* columns are dropped sooner than names are cut below this */
    LEAST_NAME_WIDTH = 8,     /* and the last ESSENTIAL_COLUMNS only to keep this */
    ESSENTIAL_COLUMNS = 3,
    PADDED_NAME_WIDTH = 100, /* one enormous name must not widen every line */
};

struct layout {
    size_t widths[GRID_MAX_COLUMNS]; /* 0 for a dropped column */
    size_t figures_width;
    size_t name_width;
    size_t name_limit;
    size_t line_limit;
};

static struct grid_line *add_line(struct grid *grid, const char *name)
{
    char *copy = strdup(name);
    if (!copy || !ARRAY_RESERVE(grid->lines, grid->line_capacity, grid->line_count + 1)) {
        free(copy);
        grid->failed = true;
        return NULL;
    }
    size_t width = display_width(name);
    grid->name_width = MAX(grid->name_width, MIN(width, PADDED_NAME_WIDTH));
    grid->lines[grid->line_count].name = copy;
    return &grid->lines[grid->line_count++];
}

void grid_add_heading(struct grid *grid, const char *name)
{
    struct grid_line *line = add_line(grid, name);
    if (!line)
        return;
    line->is_heading = true;
    for (size_t i = 0; i < grid->column_count; i++)
        text_copy(line->cells[i].text, sizeof line->cells[i].text, text_of(grid->columns[i].title));
}

void grid_add_line(struct grid *grid, const char *name, const struct figure *cells)
{
    struct grid_line *line = add_line(grid, name);
    if (line)
        memcpy(line->cells, cells, grid->column_count * sizeof *cells);
}

void grid_take_heading(struct grid *grid, struct buffer *name)
{
    grid_add_heading(grid, buffer_text(name));
    grid->failed |= name->failed;
    buffer_free(name);
}

void grid_take_line(struct grid *grid, struct buffer *name, const struct figure *cells)
{
    grid_add_line(grid, buffer_text(name), cells);
    grid->failed |= name->failed;
    buffer_free(name);
}

void grid_take_rest(struct grid *grid, struct buffer *name, size_t count,
                    const struct figure *cells)
{
    static const struct figure blanks[GRID_MAX_COLUMNS];
    buffer_printf(name, "... %s more", format_count((int64_t)count).text);
    grid_take_line(grid, name, cells ? cells : blanks);
}

void grid_free(struct grid *grid)
{
    for (size_t i = 0; i < grid->line_count; i++)
        free(grid->lines[i].name);
    free(grid->lines);
    *grid = (struct grid){0};
}

static void drop_least_important(const struct grid *grid, struct layout *layout)
{
    size_t least = 0;
    for (size_t i = 1; i < grid->column_count; i++)
        if (layout->widths[i] && (!layout->widths[least] ||
                                  grid->columns[i].importance < grid->columns[least].importance))
            least = i;
    layout->figures_width -= layout->widths[least];
    layout->widths[least] = 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* How many different names there are once they are shortened to `limit`. 0 if there is no memory.
 */
static size_t count_distinct_names(const struct grid *grid, size_t limit)
{
    struct buffer text = {0};
    for (size_t i = 0; i < grid->line_count; i++) {
        display_put(&text, grid->lines[i].name, limit);
        buffer_put_char(&text, '\0');
    }
    const char **names = calloc(grid->line_count + 1, sizeof *names);
    size_t distinct = 0;
    if (names && !text.failed) {
        names[0] = buffer_text(&text);
        for (size_t i = 1; i < grid->line_count; i++)
            names[i] = strchr(names[i - 1], '\0') + 1;
        qsort(names, grid->line_count, sizeof *names, compare_names);
        for (size_t i = 0; i < grid->line_count; i++)
            distinct += i == 0 || strcmp(names[i - 1], names[i]) != 0;
    }
    free(names);
    buffer_free(&text);
    return distinct;
}

static void fit_names(const struct grid *grid, struct layout *layout)
{
    size_t room = layout->line_limit - MIN(layout->figures_width, layout->line_limit);
    layout->name_width = layout->name_limit = MIN(grid->name_width, MAX(room, LEAST_NAME_WIDTH));
}

/* Names such as a model's layers differ only in the middle, which is what shortening takes out.
 * Drops as few of the `kept` columns as tell the most names apart. */
static void tell_names_apart(const struct grid *grid, struct layout *layout, size_t kept)
{
    struct layout trial = *layout;
    size_t most = count_distinct_names(grid, trial.name_limit);
    for (; kept > ESSENTIAL_COLUMNS && trial.name_limit < grid->name_width; kept--) {
        drop_least_important(grid, &trial);
        fit_names(grid, &trial);
        size_t distinct = count_distinct_names(grid, trial.name_limit);
        if (distinct > most) {
            most = distinct;
            *layout = trial;
        }
    }
}

static struct layout lay_out(const struct grid *grid, size_t width)
{
    struct layout layout = {
        .name_width = grid->name_width, .name_limit = width, .line_limit = width};
    for (size_t column = 0; column < grid->column_count; column++) {
        for (size_t i = 0; i < grid->line_count; i++) {
            size_t needed = GUTTER + strlen(grid->lines[i].cells[column].text);
            layout.widths[column] = MAX(layout.widths[column], needed);
        }
        layout.figures_width += layout.widths[column];
    }
    if (width == DISPLAY_UNLIMITED)
        return layout;

    size_t readable = MAX(grid->readable_name_width, READABLE_NAME_WIDTH);
    size_t kept = grid->column_count;
    for (; kept > 1; kept--) {
        size_t wanted = kept > ESSENTIAL_COLUMNS ? readable : LEAST_NAME_WIDTH;
        if (MIN(grid->name_width, wanted) + layout.figures_width <= width)
            break;
        drop_least_important(grid, &layout);
    }
    fit_names(grid, &layout);
    if (layout.name_limit < grid->name_width)
        tell_names_apart(grid, &layout, kept);
    return layout;
}

static void put_line(const struct grid *grid, const struct layout *layout,
                     const struct grid_line *line, struct buffer *out)
{
    struct buffer text = {0};
    size_t name_width = display_put(&text, line->name, layout->name_limit);
    size_t padding = layout->name_width - MIN(name_width, layout->name_width);
    for (size_t i = 0; i < grid->column_count; i++) {
        if (!layout->widths[i])
            continue;
        const char *cell = line->cells[i].text;
        padding += layout->widths[i] - strlen(cell);
        if (*cell) {
            buffer_repeat(&text, ' ', padding);
            buffer_put_text(&text, cell);
            padding = 0;
        }
    }
    /* This cuts only when a single figure leaves no room for a name. */
    display_take_line(out, &text, layout->line_limit);
}

static void put_grid(const struct grid *grid, const struct layout *layout, struct buffer *out)
{
    for (size_t i = 0; i < grid->line_count; i++) {
        const struct grid_line *line = &grid->lines[i];
        if (line->is_heading)
            buffer_put_char(out, '\n');
        put_line(grid, layout, line, out);
        if (line->is_heading) {
            size_t width = layout->name_width + layout->figures_width;
            buffer_repeat(out, '-', MIN(width, layout->line_limit));
            buffer_put_char(out, '\n');
        }
    }
}

void grids_render(const struct grid *grids, size_t count, size_t width, struct buffer *out)
{
    /* Each grid's first column ends at the same place. */
    size_t edge = 0;
    for (size_t i = 0; i < count; i++) {
        struct layout layout = lay_out(&grids[i], width);
        edge = MAX(edge, layout.name_width + layout.widths[0]);
    }
    for (size_t i = 0; i < count; i++) {
        struct layout layout = lay_out(&grids[i], width);
        size_t room = width - MIN(layout.figures_width, width);
        layout.name_width = MAX(layout.name_width, MIN(edge - layout.widths[0], room));
        put_grid(&grids[i], &layout, out);
        out->failed |= grids[i].failed;
    }
}
