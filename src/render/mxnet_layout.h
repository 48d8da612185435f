/* The sections and figures of MXNet's dumps(). Its table and its JSON both come from here, so
 * they agree to the digit. */
#pragma once

#include <stdbool.h>

#include "render/stats_view.h"

struct mxnet_section {
    const char *title;
    bool is_memory;
    const struct entry *entries; /* there may be none: markers have a section but no rows */
    size_t entry_count;
};

struct mxnet_layout {
    struct mxnet_section *sections;
    size_t section_count;
};

/* Reorders the view's entries. False if there is no memory. Release `sections` with free(). */
bool mxnet_layout_build(struct mxnet_layout *layout, struct stats_view *view);

/* Rounded to the four decimals that are printed: ms for spans, kB for memory, and the value
 * itself for any other counter. */
long double mxnet_value(const struct entry *entry, enum sort_key key);

/* Appends the row's name, unescaped. It is unique in its section. */
void mxnet_put_name(struct buffer *out, const struct entry *entry);
