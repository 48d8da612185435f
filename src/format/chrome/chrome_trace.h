/* A Chrome trace between reading and replaying. Its events come in any order, and its time base
 * may come last, so all of them are first collected as compact records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "event/name_table.h"
#include "event/sink.h"
#include "format/chrome/parsed_event.h"

/* Times in records are the file's own: the base is not yet added. */

enum span_form {
    FORM_WHOLE,
    FORM_UNFINISHED, /* `end_ns` is the last moment that it was known to be open */
    FORM_BEGIN,      /* these two are paired into the others before the replay */
    FORM_END,
};

struct span_record {
    int64_t start_ns;
    int64_t end_ns;
    uint64_t args_at : 62; /* in the trace's `args`; 0 for none */
    uint64_t form : 2;
    uint32_t name;
    uint32_t order; /* in its thread, as the file has it */
};

/* Counters, instants and gaps keep the file's order, which settles ties for a counter's last. */
struct point_record {
    struct event event;
    uint32_t thread; /* in its process */
};

/* An allocation or a flow, which must be replayed within the spans around it. */
struct inner_record {
    struct event event;
    struct allocation block;
    size_t order;
};

struct thread_record {
    int64_t tid;
    char *name;
    struct span_record *spans;
    size_t span_count;
    size_t span_capacity;
    bool has_begins_or_ends;
    struct inner_record *inners;
    size_t inner_count;
    size_t inner_capacity;
};

/* One process image. */
struct process_record {
    int64_t pid;
    char *name;
    char *host;
    bool has_unfinished;
    size_t current_image; /* in a pid's first image: the place of its latest */
    int64_t latest_ns;
    struct thread_record *threads;
    size_t thread_count;
    size_t thread_capacity;
    struct hash_index thread_index;
    struct point_record *points;
    size_t point_count;
    size_t point_capacity;
};

struct chrome_trace {
    struct name_table names;
    struct buffer args; /* runs of (key, value), each with its size in front */
    struct buffer scratch;

    struct process_record *processes;
    size_t process_count;
    size_t process_capacity;
    struct hash_index process_index; /* by pid, of the first image that had it */

    /* What the file says of itself. */
    int64_t base_ns;
    int64_t from_ns; /* with the base in it; negative if not given */
    int64_t to_ns;
    uint64_t folded_names;
    bool damaged;

    uint64_t event_count;
    uint64_t skipped_by_phase[128]; /* 0 stands for a missing or unprintable "ph" */
    uint64_t skipped_for_time;
    uint64_t skipped_ends;
    uint64_t skipped_counters;
};

void chrome_trace_init(struct chrome_trace *trace);
void chrome_trace_free(struct chrome_trace *trace);

/* Both return false if there is no memory. The replay uses up the records. */
bool chrome_trace_add(struct chrome_trace *trace, const struct parsed_event *event);
bool chrome_trace_replay(struct chrome_trace *trace, struct sink *sink);
