/* Statistics as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "analysis/stats.h"
#include "base/buffer.h"
#include "base/error.h"

struct render_options {
    const char *format;  /* "table" (if NULL), "json", "csv", "mxnet" or "mxnet-json" */
    const char *sort_by; /* "self", "total", "avg", "min", ..., or NULL for the usual order */
    bool ascending;
    size_t top;        /* rows in each section or list; 0 for all */
    bool is_live;      /* open spans are still running, not unfinished */
    bool is_selection; /* so what is missing may have been recorded */
    bool is_brief;     /* the table leaves out layers, and the records of jobs' submission */
    size_t width;      /* of the table, in columns; 0 for no limit */
    const struct breakdown *breakdown; /* NULL for rows by name */
    const void *analysis;              /* what the breakdown shows */
};

/* Fails on an unknown format or sort key, naming the choices. */
bool render_options_check(const struct render_options *options, struct error *error);

bool stats_render(const struct stats *stats, const struct render_options *options,
                  struct buffer *out, struct error *error);
