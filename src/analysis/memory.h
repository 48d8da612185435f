/* Each device's peak and who held it, and what was still live at the end.
 *
 * Feed the sink, then call memory_finish(). Memory grows with live blocks and with names, never
 * with events: those wait in a sorter, which spills to disk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "event/sink.h"

#define MEMORY_NO_SCOPE "<unk>:"
#define MEMORY_NOBODY "(none)"
#define MEMORY_EARLIER "(allocated earlier)"

enum { MEMORY_MAX_POINTS = 1000 };

enum memory_grouping { BY_SCOPE, BY_LAYER, BY_OPERATOR, BY_PROCESS, MEMORY_GROUPINGS };
enum memory_moment { AT_PEAK, AT_END, MEMORY_MOMENTS };

/* No string in this file is NULL, unless its comment says so. They last as long as the analysis. */
struct memory_holder {
    const char *name;
    const char *category; /* of an operator's spans, or of what stands in for one */
    const char *pass;     /* for a layer, "forward" or "backward". Else NULL */
    int64_t pid;          /* for a process */
    bool is_named;        /* false for the three names above */
    int64_t bytes;
    int64_t blocks; /* those that are known */
};

/* Largest first, and summing to the total. None has 0 bytes. */
struct memory_holders {
    struct memory_holder *items;
    size_t count;
    size_t capacity;
};

/* What the thread that made the peak was in. A name is NULL if it was in no such thing. */
struct memory_activity {
    int64_t pid;
    int64_t tid;
    const char *process_name;
    const char *frame;    /* of its process, on any track */
    int64_t frame_number; /* or negative */
    const char *span;     /* the innermost that is no layer and no operator */
    const char *layer;
    const char *pass;
    const char *operator_name;
};

/* One slice of the trace in which the total changed. It stays at `last_bytes` until the next. */
struct memory_point {
    int64_t time_ns; /* when it was highest */
    int64_t most_bytes;
    int64_t last_bytes;
};

/* A device of one host. Its total is the sum over the processes whose recordings have not ended. */
struct memory_device {
    const char *name;
    const char *host;
    size_t process_count;
    int64_t allocation_count; /* both are 0 if the trace has only totals */
    int64_t free_count;

    int64_t bytes[MEMORY_MOMENTS]; /* at the end: what each process had at its own */
    struct memory_holders holders[MEMORY_MOMENTS][MEMORY_GROUPINGS];
    int64_t peak_ns; /* the first time that it was reached */
    struct memory_activity at_peak;

    struct memory_point *points; /* in order, MEMORY_MAX_POINTS at most. One is the peak */
    size_t point_count;
};

struct memory_report {
    struct memory_device *devices; /* by host, then by name */
    size_t device_count;
    int64_t from_ns; /* both are 0 if there is no interval */
    int64_t to_ns;
    int64_t dropped;
    int64_t gap_count;
    int64_t folded_names;
    bool damaged;
};

struct memory;

/* NULL if there is no memory. */
struct memory *memory_create(void);
void memory_destroy(struct memory *memory);

struct sink *memory_sink(struct memory *memory);

/* Call it once, after the last stream. The report is the analysis's to free. NULL on failure. */
const struct memory_report *memory_finish(struct memory *memory, struct error *error);
