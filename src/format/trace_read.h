/* Reads traces of any format, going by their content. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/sink.h"
#include "format/excerpt.h"

struct read_options {
    bool skips_parts; /* read the named files alone */
    bool is_fresh;    /* they were written a moment ago: check only the blocks that are decoded */
    bool is_quiet;    /* about recordings under way and journals that wait */
    struct excerpt excerpt;
};

/* Reads the files, with the parts of each, as one trace. "-" is standard input, and a folder
 * stands for the traces in it. */
bool trace_read(const char *const *paths, size_t count, struct read_options options,
                struct sink *sink, struct error *error);

/* A path that opens the same input as `path`, which may be "-". */
const char *trace_input_path(const char *path);

bool trace_is_ops(const char *path);
