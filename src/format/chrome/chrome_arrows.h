/* The arrows of a conversion, kept until the end of the file. A viewer ties a point to the slice
 * that began last, so it must have seen that slice, and it complains of an arrow with no start. */
#pragma once

#include "base/error.h"
#include "format/timeline/slices.h"

/* All zero is none. */
struct chrome_arrows {
    struct sorter *points;
    struct name_table names;
    bool out_of_memory;

    /* Of the last point that was written. */
    uint64_t name;
    uint64_t id;
    uint64_t arrows_with_id;
    int64_t time_ns;
    bool is_open;
};

/* `start_ns` is that of the span that holds the point. */
void chrome_arrows_add(struct chrome_arrows *arrows, const struct name_table *names,
                       const struct flow_point *point, int64_t pid, int64_t tid, int64_t start_ns);

/* Writes one point's text. False when none is left. */
bool chrome_arrows_put_next(struct chrome_arrows *arrows, struct buffer *out, int64_t origin_ns);

bool chrome_arrows_check(const struct chrome_arrows *arrows, struct error *error);
void chrome_arrows_free(struct chrome_arrows *arrows);
