/* FILE.parts/: the .ops segments that belong to FILE until they are gathered into it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/file.h"

#define PARTS_SUFFIX ".parts"

/* While a new FILE is being made of the parts, and the list of those that went into it. Once the
 * first has been renamed to FILE, the listed parts are only copies. */
#define PARTS_GATHERING "gathering"
#define PARTS_GATHERED "gathered"

/* Commands from `opscope ctl`, for the job's processes that start later. */
#define PARTS_COMMANDS "commands"

/* Holds the id of the run whose parts these are. */
#define PARTS_RUN "run"

/* A link to the job's journal_dir, if it has one. */
#define PARTS_JOURNALS "journals"

struct part {
    char *path;
    uint64_t stream_id;
    uint64_t segment;
    uint64_t size;
    int64_t modified_ns;
    bool is_gathered;
};

struct part_list {
    struct part *items; /* by stream, oldest segment first */
    size_t count;
    size_t capacity;
};

/* 0 means no limit. */
struct keep_last {
    uint64_t bytes;
    int64_t ns;
};

static inline bool keep_last_is_set(struct keep_last keep)
{
    return keep.bytes || keep.ns;
}

bool parts_exist(const char *trace_path);
bool part_path(char path[PATH_MAX], const char *trace_path, uint64_t stream_id, uint64_t segment);
bool parts_file_path(char path[PATH_MAX], const char *trace_path, const char *name);

/* Removes the folder with its own files, unless there are parts in it. */
void parts_remove_folder(const char *trace_path);

/* Takes the stream and the segment from a part's file name. */
bool part_parse_name(const char *name, struct part *part);

/* A missing folder gives an empty list. */
bool parts_list(const char *trace_path, struct part_list *list, struct error *error);
void part_list_free(struct part_list *list);

/* Deletes the oldest segments, of any process, until the rest fit. A stream's newest is always
 * kept: it opens with the statistics of all before it. `now_ns` is when the recording last
 * ran, so that recovering it a day later does not empty it. */
void parts_prune(const char *trace_path, struct keep_last keep, int64_t now_ns);
