/* A process's summary while gather.c is still reading it. */
#pragma once

#include "analysis/ranks/work.h"
#include "analysis/steps.h"

/* Arguments that are read. Those of event/collective.h come first. */
enum draft_key {
    KEY_JOB_ID = COLLECTIVE_KEYS,
    KEY_WAITS_FOR,
    KEY_WAITS_FOR_STREAM,
    KEY_WAITS_FOR_ALL,

    /* torch.profiler's */
    KEY_CORRELATION,
    KEY_NCCL_KIND,
    KEY_NCCL_GROUP,
    KEY_NCCL_RANKS,
    KEY_NCCL_SEQUENCE,
    KEY_NCCL_ELEMENTS,
    KEY_NCCL_DTYPE,
    DRAFT_KEYS
};

/* DRAFT_KEYS if it is none. */
uint8_t draft_key_of(const char *name);

struct draft_span {
    struct window time;
    uint32_t name; /* in the set */
    bool is_unfinished;
    const struct arg *args[DRAFT_KEYS]; /* NULL where it has none */
};

/* A negative value counts as none. */
int64_t draft_integer(const struct draft_span *span, int key, int64_t otherwise);

/* The label around the launch of a kernel. */
struct launch {
    int64_t correlation;
    uint32_t label;
};

enum { DRAFT_MAX_STREAMS = 64 };

/* Set `set` and `owner`, and zero the rest. */
struct draft {
    struct rank_set *set;
    struct rank_process process;
    size_t collective_capacity;
    struct work_owner owner;
    uint32_t track_count;

    int64_t last_span_ns;

    /* For torch.profiler's files. */
    int64_t pids[DRAFT_MAX_STREAMS];
    size_t stream_count;
    struct foreign_collective *foreign;
    size_t foreign_count;
    size_t foreign_capacity;
    struct launch *launches;
    size_t launch_count;
    size_t launch_capacity;
};

/* Whether a stream that torch.profiler wrote is another part of the same process. */
bool draft_can_take(const struct draft *draft, const struct process *process);
void draft_take(struct draft *draft, const struct process *process);

void draft_add_own(struct draft *draft, const struct draft_span *span, bool blocks);
void draft_add_pytorch(struct draft *draft, const struct draft_span *span);
void draft_add_launch(struct draft *draft, struct launch launch);
void draft_note_last(struct draft *draft, const struct draft_span *span);

/* `steps` has only this stream's. */
void draft_add_ending(struct draft *draft, const struct stream *stream, const struct steps *steps,
                      int64_t dropped);

/* Moves the process into the set. Either frees the rest. */
bool draft_finish(struct draft *draft, bool summarises_work, struct error *error);
void draft_free(struct draft *draft);
