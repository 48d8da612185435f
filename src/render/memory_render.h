/* The memory analysis as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "analysis/memory.h"
#include "base/buffer.h"

struct memory_view {
    const struct memory_report *report;
    size_t top;   /* rows in each section of the table; 0 for all */
    size_t width; /* of the table, in columns; 0 for no limit */
};

/* Each sets `out->failed` if there is no memory. */
typedef void memory_renderer(const struct memory_view *view, struct buffer *out);
memory_renderer render_memory_table, render_memory_json, render_memory_csv;

/* "scope", "layer", "operator" or "process". */
const char *memory_grouping_name(enum memory_grouping grouping);
