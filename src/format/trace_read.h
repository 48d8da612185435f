/* Reads traces of any format, going by their content. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/correction.h"
#include "event/sink.h"
#include "format/excerpt.h"
#include "format/ops/ops_index.h"
#include "format/trace_folder.h"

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

/* Whether one of them can be read only once. */
bool trace_has_pipe(const struct path_list *files);

/* Adds a trace's parts, and the file itself if that is .ops. */
bool trace_index(const char *path, struct read_options options, struct ops_index *index,
                 struct error *error);

/* ---- The same, a file at a time ---- */

/* The .ops files so far, which are read last and all together. All zero is empty. */
struct trace_reading {
    struct read_options options;
    struct ops_index index;
    int *copies; /* of those that came through a pipe or gzip, as they must be read by seeking */
    size_t copy_count;
    size_t copy_capacity;

    struct sink *sink; /* these two are of the file in hand */
    struct error *error;
};

/* Indexes what is .ops of a file and its parts, and sends the rest to the sink. */
bool trace_reading_add(struct trace_reading *reading, const char *path, struct sink *sink,
                       struct error *error);

/* As if the files of `from` had been added to `into`. False without memory. */
bool trace_reading_absorb(struct trace_reading *into, struct trace_reading *from);

void trace_reading_free(struct trace_reading *reading);
