/* Lines of a name and figures, laid out in columns that fit a width. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"
#include "render/units.h"

enum { GRID_MAX_COLUMNS = 10 };

struct grid_column {
    const char *title;
    int importance; /* when the width is short, the lowest is dropped first */
};

struct grid_line {
    char *name;
    bool is_heading; /* it opens a section, and has the titles for figures */
    struct figure cells[GRID_MAX_COLUMNS];
};

/* Set the columns and leave the rest zero. */
struct grid {
    struct grid_column columns[GRID_MAX_COLUMNS];
    size_t column_count;
    size_t readable_name_width; /* if not 0, columns are dropped sooner than names go below this */
    struct grid_line *lines;
    size_t line_count;
    size_t line_capacity;
    size_t name_width; /* what the names would like */
    bool failed;
};

void grid_add_heading(struct grid *grid, const char *name);

/* `cells` has a figure for each column. The name may hold anything. */
void grid_add_line(struct grid *grid, const char *name, const struct figure *cells);

/* The same, and frees the name. */
void grid_take_heading(struct grid *grid, struct buffer *name);
void grid_take_line(struct grid *grid, struct buffer *name, const struct figure *cells);

/* Adds "... N more" to `name`, and takes that line. `cells` may be NULL. */
void grid_take_rest(struct grid *grid, struct buffer *name, size_t count,
                    const struct figure *cells);

/* One below another, with their names lined up where there is room, and an empty line before each
 * heading. `width` may be DISPLAY_UNLIMITED. */
void grids_render(const struct grid *grids, size_t count, size_t width, struct buffer *out);

void grid_free(struct grid *grid);
