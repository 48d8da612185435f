/* Reads traces of any format, going by their content. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/correction.h"
#include "event/sink.h"
#include "format/excerpt.h"

/* A copy of an input, and what the user called that. */
struct stand_in {
    char path[32];
    const char *name;
};

struct read_options {
    bool skips_parts; /* read the named files alone */
    bool is_fresh;    /* they were written a moment ago: check only the blocks that are decoded */
    bool is_quiet;    /* about recordings under way and journals that wait */
    const struct stand_in *stand_ins;
    size_t stand_in_count;
    struct excerpt excerpt;
    const struct corrections *corrections; /* of the hosts' clocks. May be NULL */
};

/* Reads the files, with the parts of each, as one trace. "-" is standard input, and a folder
 * stands for the traces in it. */
bool trace_read(const char *const *paths, size_t count, struct read_options options,
                struct sink *sink, struct error *error);

/* A path that opens the same input as `path`, which may be "-". */
const char *trace_input_path(const char *path);

/* What messages call an input. */
const char *trace_input_name(const char *path, struct read_options options);

bool trace_is_ops(const char *path);

struct ops_index;

/* Adds a trace's parts, and the file itself if that is .ops. */
bool trace_index(const char *path, struct read_options options, struct ops_index *index,
                 struct error *error);
