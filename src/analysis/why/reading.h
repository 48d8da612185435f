/* The sink that turns a trace into a graph, by handing each span to the sources. */
#pragma once

#include "analysis/steps.h"
#include "analysis/why/from_collectives.h"

enum { BOUND_SAMPLES = 64 };

/* A span that may turn out to be a step. */
struct frame_span {
    struct window window;
    uint32_t worker;
};

struct reading {
    struct sink sink;
    struct graph *graph;
    struct why_options options;
    struct job_source jobs;
    struct kineto_source kineto;
    struct collective_source collectives;
    struct steps steps;
    GRAPH_ARRAY(struct frame_span, frame);

    /* Of the stream that is being read. */
    uint32_t process;
    struct kineto_origin origin;
    uint64_t names_uid;
    struct known_name *names;
    size_t name_capacity;
    struct known_track *tracks; /* by slot */
    size_t track_capacity;

    size_t next_bound; /* the number of items at which `until_ns` is brought forward */
    int64_t until_ns;  /* what starts later is ignored */
    bool is_cut;       /* the reader has stopped early */
    size_t next_sample;
    size_t sample_count;
    int64_t earliest_ns[BOUND_SAMPLES + 1]; /* of the samples, in order; the last is spare */

    int64_t dropped;
    bool damaged;
};

void reading_init(struct reading *reading, struct graph *graph, struct why_options options);

/* Completes the graph's items and edges, and frees all but the steps. */
void reading_finish(struct reading *reading);

void reading_free(struct reading *reading);
