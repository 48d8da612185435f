/* What sort of work a span stands for, whichever tool wrote it. */
#pragma once

#include "analysis/name_roles.h"
#include "analysis/stats.h"

enum span_kind {
    KIND_OTHER,
    KIND_OPERATOR,
    KIND_RUNTIME,     /* a call into a driver or a framework's C API */
    KIND_DEVICE,      /* a kernel, on an accelerator */
    KIND_DEVICE_COPY, /* a copy or a fill there */
    KIND_LAYER,
    KIND_ANNOTATION,  /* a label around other work */
    KIND_DEVICE_NOTE, /* a label or a wait on an accelerator's track: it ran nothing */
    KIND_STEP,
    KIND_SUMMARY, /* another profiler's own span: around its whole recording, or a sum */
    SPAN_KINDS
};

enum span_kind span_kind_of_name(const struct name *name);
enum span_kind span_kind_of(const struct stats_row *row);

static inline bool kind_is_device_work(enum span_kind kind)
{
    return kind == KIND_DEVICE || kind == KIND_DEVICE_COPY;
}

/* It marks out a stretch of the run, so its self time is no time spent on anything. */
static inline bool kind_is_period(enum span_kind kind)
{
    return kind == KIND_STEP || kind == KIND_SUMMARY;
}

/* A name of a stream, as one that lasts for the whole trace. */
struct span_name {
    const struct stats_row *row;
    enum span_kind kind;
};

/* Set `stats`, which keeps the strings and must outlive it, and zero the rest. */
struct span_names {
    struct stats *stats;
    uint64_t names_uid;
    struct span_name *items;
    size_t capacity;
};

/* Its row is NULL if there is no memory, or no such name. */
struct span_name span_name_of(struct span_names *known, const struct name_table *names,
                              uint32_t name);
void span_names_free(struct span_names *known);
