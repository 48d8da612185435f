/* A diff as text. */
#pragma once

#include "analysis/diff.h"
#include "base/buffer.h"
#include "render/units.h"

struct diff_view {
    const struct diff *diff;
    const char *paths[DIFF_SIDES]; /* valid UTF-8 */
    size_t top;                    /* rows in each section of the table; 0 for all */
    size_t width;                  /* of the table, in columns; 0 for no limit */
};

/* Each sets `out->failed` if there is no memory. */
typedef void diff_renderer(const struct diff_view *view, struct buffer *out);
diff_renderer render_diff_table, render_diff_json, render_diff_csv;

/* "+12.3%", or "x4.20" for a large growth. */
struct figure format_change(double change);

/* A row's name for a sentence. A layer's may be a bare number, and is that of both its passes. */
void diff_put_subject(const struct diff *diff, const struct diff_row *row, struct buffer *text);
