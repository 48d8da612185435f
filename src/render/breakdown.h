/* Statistics by something other than name. A breakdown's rows take the place of the spans, and
 * the rest (counters, unfinished spans, losses) is shown as it always is. */
#pragma once

#include "analysis/layer_stats.h"
#include "analysis/rank_stats.h"
#include "analysis/split_stats.h"
#include "analysis/step_work.h"
#include "render/grid.h"
#include "render/stats_view.h"

enum { BREAKDOWN_MAX_FIELDS = 12 };

struct breakdown_row {
    const char *category;
    const char *name;
    int64_t figures[SORT_NAME]; /* by sort key */
    const void *source;         /* the breakdown's own */
};

/* A value that only this breakdown's rows have. All zero is null. */
struct field {
    const char *text;
    int64_t integer;
    bool is_integer;
};

struct breakdown {
    const char *keys[BREAKDOWN_MAX_FIELDS + 1]; /* of its fields, then NULL */
    const char *usual_order; /* the sort key if none is given, or NULL to go by the fields */
    bool has_table_by_self;  /* like the table by name, whatever `usual_order` is */

    size_t (*count_rows)(const void *analysis);
    struct breakdown_row (*row)(const void *analysis, size_t index);
    void (*fields)(const void *analysis, const struct breakdown_row *row, struct field *fields);

    /* A sentence on what the trace lacks and how to record it, or on what was folded. Or NULL. */
    const char *(*advice)(const void *analysis);

    /* Called only if there are rows. */
    void (*put_table)(const struct stats_view *view, struct buffer *out);
};

extern const struct breakdown layer_breakdown;  /* of a struct layer_stats, finished */
extern const struct breakdown step_breakdown;   /* of a struct step_work */
extern const struct breakdown shape_breakdown;  /* of a struct split_stats */
extern const struct breakdown thread_breakdown; /* likewise */
extern const struct breakdown rank_breakdown;   /* of a struct rank_stats, finished */

static inline struct field text_field(const char *text)
{
    return (struct field){.text = text};
}

static inline struct field integer_field(int64_t integer)
{
    return (struct field){.integer = integer, .is_integer = true};
}

/* The figures are all 0 if there are no spans. */
struct breakdown_row breakdown_row_of(const struct stats_row *row, const void *source);

/* Its advice, unless it may be the selection that has left no rows. */
const char *breakdown_advice(const struct breakdown *breakdown, const void *analysis,
                             bool is_selection);

/* Lists and sorts the view's rows. False if there is no memory. */
bool breakdown_build(struct stats_view *view);

/* In the view's order. Rows that tie go by name, then by their fields. */
int breakdown_compare(const struct stats_view *view, const struct breakdown_row *a,
                      const struct breakdown_row *b);

/* A line of a span_grid(). It frees the name. */
void breakdown_add_line(struct grid *grid, const struct stats_view *view, struct buffer *name,
                        const struct breakdown_row *row, int64_t all_self_ns);

/* With its category, unless it is an operator. */
void breakdown_put_name(struct buffer *out, const struct breakdown_row *row);

/* A heading, which it frees, and the view's top rows under it. */
void breakdown_add_section(struct grid *grid, const struct stats_view *view, struct buffer *heading,
                           const struct breakdown_row *rows, size_t count, int64_t all_self_ns);

/* Prints the grid and frees it. */
void breakdown_put_grid(const struct stats_view *view, struct grid *grid, struct buffer *out);

/* `count_rows` and `row` for a struct split_stats. A row's source is its group. */
size_t split_count_rows(const void *analysis);
struct breakdown_row split_row_at(const void *analysis, size_t index);
