/* What the reading hands to each source: the code that knows one way of writing jobs down. */
#pragma once

#include "analysis/why/graph.h"
#include "event/job.h"

/* Arguments that some source reads. Those of event/job.h come first. */
enum source_key {
    KEY_CORRELATION = JOB_KEYS,
    KEY_DEVICE,
    KEY_STREAM,
    KEY_WAIT_ON_STREAM,
    KEY_WAIT_ON_RECORD,
    KEY_COLLECTIVE,
    SOURCE_KEYS
};

struct source_span {
    const struct name *text;
    uint32_t name; /* the same, in the graph */
    uint32_t device;
    uint32_t worker;
    uint64_t order; /* rises with each begin on its track */
    int64_t start_ns;
    int64_t end_ns;
    bool nests;
    bool is_unfinished;
    bool is_runtime_call; /* such as cudaLaunchKernel, which says nothing of who queued a job */
    const struct arg *args[SOURCE_KEYS]; /* NULL where it has none */
};

static inline bool span_integer(const struct source_span *span, int key, int64_t *value)
{
    const struct arg *arg = span->args[key];
    if (!arg || arg->type != ARG_INTEGER)
        return arg && arg_spells_integer(arg, value);
    *value = arg->integer;
    return true;
}

static inline bool span_string(const struct source_span *span, int key, struct text *value)
{
    const struct arg *arg = span->args[key];
    if (arg && arg->type == ARG_STRING)
        *value = arg->string;
    return arg && arg->type == ARG_STRING;
}

/* Things on one track whose enclosing span has yet to end. All zero is empty. */
struct pending {
    struct pending_entry {
        uint64_t order;
        uint32_t value;
    } * entries;
    size_t count;
    size_t capacity;
};

void pending_push(struct graph *graph, struct pending *pending, uint64_t order, uint32_t value);

/* Removes those that are within a span, and returns how many. They stay just past the end. */
size_t pending_take(struct pending *pending, const struct source_span *span);

/* ---- from_jobs.c: our own, as docs/jobs.md specifies them ---- */

struct job_track {
    struct pending items;      /* runs and waits, for their parent */
    struct pending submitted;  /* jobs, for the run or wait around their submission */
    struct pending uncredited; /* jobs, for the span that queued them */
    struct pending listed;     /* jobs, for the span whose list goes on */
};

struct job_source {
    struct graph *graph;
    GRAPH_ARRAY(struct id_block, block);
    struct hash_index block_index;
    GRAPH_ARRAY(struct piece, piece);
    uint32_t last_item; /* the latest run or wait */
};

/* Every span must come here, in the order of their ends. False if it is no job and no wait. */
bool job_source_add(struct job_source *source, struct job_track *track,
                    const struct source_span *span);
void job_source_finish(struct job_source *source);
void job_source_free(struct job_source *source);
void job_track_free(struct job_track *track);

/* ---- from_kineto.c: torch.profiler's, for CUDA and ROCm ---- */

struct kineto_source {
    struct graph *graph;
    GRAPH_ARRAY(struct kineto_record, record);
};

/* Where correlation numbers are unique: a rank of a host, and if that has several, a file. */
struct kineto_origin {
    uint32_t rank;
    uint32_t file;
};

/* `uncredited` is its own on each track. */
void kineto_source_add(struct kineto_source *source, struct pending *uncredited,
                       struct kineto_origin origin, const struct source_span *span);
void kineto_source_finish(struct kineto_source *source);
void kineto_source_free(struct kineto_source *source);
