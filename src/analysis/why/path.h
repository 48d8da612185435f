/* The critical path of a step: what its thread did, and within its waits, who was to blame. */
#pragma once

#include "analysis/why/reading.h"
#include "analysis/why/walk.h"

enum { PATH_MAX_WRAPPERS = 16 };

struct own_span {
    struct window window;
    uint32_t name;
};

struct path {
    struct sink sink; /* for the second reading */
    struct graph *graph;
    struct why_path result;
    uint32_t worker; /* 0 if there is no path */
    uint32_t streams_ended;

    /* The thread's outermost spans, but for those that wrap nearly all, which are innermost first.
     */
    GRAPH_ARRAY(struct own_span, span);
    struct own_span wrappers[PATH_MAX_WRAPPERS];
    size_t wrapper_count;
};

/* Chooses the step and the thread. False if there is no such step. */
bool path_init(struct path *path, const struct reading *reading, int64_t step_number,
               struct error *error);
void path_finish(struct path *path, struct walk *walk);
void path_free(struct path *path);
