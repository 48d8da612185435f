/* Statistics in the order they are shown: what the formats share. The order never depends on
 * that of the events, so a live table and a file's table are the same text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "analysis/stats.h"
#include "render/grid.h"
#include "render/units.h"

enum sort_key {
    SORT_TOTAL,
    SORT_SELF,
    SORT_AVG,
    SORT_MIN,
    SORT_MAX,
    SORT_COUNT,
    SORT_P50,
    SORT_P99,
    SORT_NAME,
    SORT_KEYS
};

enum entry_kind { ENTRY_SPANS, ENTRY_COUNTER, ENTRY_MARKERS };

/* One kind of event of one row. */
struct entry {
    const struct stats_row *row;
    enum entry_kind kind;
    long double sort_value;
};

struct stats_view {
    const struct stats *stats;
    const struct breakdown *breakdown; /* may be NULL */
    const void *analysis;
    enum sort_key sort_key;
    bool has_sort_key; /* the user gave it */
    bool ascending;
    bool is_live;
    bool is_selection;
    bool is_brief;
    size_t top;   /* SIZE_MAX for all */
    size_t width; /* may be DISPLAY_UNLIMITED */

    struct entry *entries; /* by kind, then by the sort key. A format may sort them again */
    size_t entry_count;
    const struct unfinished_thread **threads; /* by host, pid and tid; none is empty */
    size_t thread_count;
    size_t unfinished_count;
    struct breakdown_row *rows; /* sorted */
    size_t row_count;
};

/* Fills in the lists, given the fields above them. False if there is no memory. */
bool stats_view_build(struct stats_view *view);
void stats_view_free(struct stats_view *view);

/* Leaves the first `top` of each kind of entry, and of the rows. */
void stats_view_keep_top(struct stats_view *view);

int64_t entry_count_of(const struct entry *entry);

/* In nanoseconds for spans. A counter's total is its last value, as in MXNet. */
long double entry_value(const struct entry *entry, enum sort_key key);

/* By the sort key alone, in the view's direction. */
int stats_view_compare(const struct stats_view *view, const struct entry *a, const struct entry *b);

/* `compare` is given two entries and the view. */
void stats_view_sort(struct stats_view *view, int (*compare)(const void *, const void *, void *));

/* The formats. */
void render_stats_table(struct stats_view *view, struct buffer *out);
void render_stats_json(struct stats_view *view, struct buffer *out);
void render_stats_csv(struct stats_view *view, struct buffer *out);
void render_stats_mxnet(struct stats_view *view, struct buffer *out);
void render_stats_mxnet_json(struct stats_view *view, struct buffer *out);

/* The table's columns for spans, of which the sorted one is the last to be dropped. */
struct grid span_grid(enum sort_key key);

/* The part of the table that says what each thread was doing. */
void render_unfinished(const struct stats_view *view, struct buffer *out);
