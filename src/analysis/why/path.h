/* The critical path of a step: what its thread did, and within its waits, who was to blame. */
#pragma once

#include "analysis/why/reading.h"
#include "analysis/why/walk.h"

struct path {
    struct sink sink; /* for the second reading */
    struct graph *graph;
    struct why_path result;
    uint32_t worker; /* 0 if there is no path */
    uint32_t streams_ended;

    /* The thread's outermost spans, and the name of what is around them all. */
    GRAPH_ARRAY(struct own_span, span);
    uint32_t outer_name;
    bool has_outer;
};

/* Chooses the step and the thread. False if there is no such step. */
bool path_init(struct path *path, const struct reading *reading, int64_t step_number,
               struct error *error);
void path_finish(struct path *path, struct walk *walk);
void path_free(struct path *path);
