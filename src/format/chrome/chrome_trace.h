/* A Chrome trace between reading and replaying. Its events come in any order, and what it says of
 * itself may come last, so they are first sorted as small records, on disk if need be:
 *
 *     text ──► chrome_meaning ──┬────────────────────────────────────┬─► ordered ──► chrome_replay
 *                               └─► unpaired ──► chrome_pairing ─────┘
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/sorter.h"
#include "base/spool.h"
#include "event/stream.h"

enum {
    CHROME_MAX_THREADS = 1 << 18,     /* and as many processes */
    CHROME_MAX_UNFINISHED = 1 << 20,  /* sinks keep each */
    CHROME_MAX_NAMES = 1 << 18,       /* each costs an analysis a KiB or so */
    CHROME_MAX_NAME_BYTES = 64 * MIB, /* in all */
    CHROME_ITEMS_A_REPORT = 1 << 14,  /* of progress */
    CHROME_MAX_LABEL_BYTES = 255,     /* of a thread's or a process's name */
};

#define NO_THREAD UINT32_MAX
#define CHROME_SEVERAL_SERIES UINT32_MAX

enum chrome_kind {
    CHROME_SPAN,
    CHROME_UNFINISHED,
    CHROME_INTEGER_SAMPLE, /* until they are paired, these two are named by chrome_trace_series() */
    CHROME_DOUBLE_SAMPLE,
    CHROME_ALLOCATION, /* value: where its chrome_allocation is in the spool */
    CHROME_INSTANT,    /* value: where its arguments are, times SCOPES, plus its scope */
    CHROME_GAP,        /* value: where its chrome_gap is */
    CHROME_FLOW_START, /* value: its id. These three are in the order of enum flow_phase */
    CHROME_FLOW_STEP,
    CHROME_FLOW_END,
    CHROME_FLOW_END_AT_NEXT, /* it belongs to the next span to begin */
    CHROME_BEGIN,            /* these four are paired into spans */
    CHROME_END,
    CHROME_ASYNC_BEGIN,
    CHROME_ASYNC_END,
};

/* Times are the file's own, without its base. A span's value is where its arguments are in the
 * spool, or 0. */
struct chrome_item {
    enum chrome_kind kind;
    uint32_t thread;
    uint32_t name;
    int64_t time_ns;
    int64_t duration_ns; /* for an unfinished span, how long it is known to have been open */
    uint64_t value;
    uint64_t group; /* async spans nest only within one */
    uint64_t order; /* settles ties, lowest first */
};

struct chrome_allocation {
    int64_t total_bytes;
    struct allocation block;
};

struct chrome_gap {
    int64_t start_ns;
    uint64_t dropped;
};

struct chrome_thread {
    uint32_t process;
    bool is_async; /* it stands for a category's async spans, which go on lanes */
    int64_t tid;
    char *name;
};

/* One process image. */
struct chrome_process {
    int64_t pid;
    char *name;
    char *label;
    char *host;
    struct rank rank;
    bool has_unfinished;
    bool is_over;           /* our writer has listed its unfinished spans */
    bool is_merged;         /* its events were moved to another */
    uint32_t current_image; /* in a pid's first image: the place of its latest */
    int64_t latest_ns;
};

enum chrome_skip {
    SKIPPED_MALFORMED,
    SKIPPED_FOR_TIME,
    SKIPPED_END,
    SKIPPED_ASYNC_END,
    SKIPPED_FLOW_END,
    SKIPPED_WITHOUT_ID,
    SKIPPED_COUNTER,
    SKIPPED_PAST_LIMIT,
    SKIPPED_ARGS,
    SKIPS
};

struct chrome_trace {
    bool wants_args;
    const struct corrections *corrections; /* may be NULL */
    bool out_of_memory;
    struct sorter *unpaired;
    struct sorter *ordered;
    uint64_t unpaired_count;
    uint64_t ordered_count;
    uint64_t unfinished_count;
    struct spool spool; /* arguments are runs of (key, value) */

    struct name_table names;
    size_t name_bytes;
    uint32_t *series; /* by a counter's name: 0, its only series plus 1, or CHROME_SEVERAL_SERIES */
    size_t series_capacity;
    struct chrome_process *processes;
    size_t process_count;
    size_t process_capacity;
    struct hash_index process_index; /* by pid, of the first image that had it */
    struct chrome_thread *threads;
    size_t thread_count;
    size_t thread_capacity;
    struct hash_index thread_index;

    /* What the file says of itself. */
    bool is_ours;
    bool is_mxnet;
    struct rank rank;
    char *host;
    int64_t base_ns;
    int64_t from_ns; /* with the base in it; negative if not given */
    int64_t to_ns;
    uint64_t folded_names;
    bool damaged;

    int64_t earliest_ns; /* 0, unless a time is negative */
    uint64_t fingerprint;
    uint64_t event_count;
    uint64_t skipped[SKIPS];
    uint64_t skipped_by_phase[128]; /* 0 stands for a missing or unprintable "ph" */
};

bool chrome_trace_init(struct chrome_trace *trace);
void chrome_trace_free(struct chrome_trace *trace);

/* False if anything was lost for want of memory or of room on disk. */
bool chrome_trace_check(const struct chrome_trace *trace, struct error *error);

/* Past the limits it is NAME_FOLDED. NO_NAME if there is no memory. */
uint32_t chrome_trace_name(struct chrome_trace *trace, struct name_key key);

/* A counter with one series in the whole file keeps its name. Several are "NAME KEY", as Perfetto
 * shows them. An event need not have them all, so the first of these gives a stand-in, and the
 * second turns it into the name once all have been read. */
uint32_t chrome_trace_series(struct chrome_trace *trace, struct name_key counter, struct text key);
uint32_t chrome_trace_series_name(struct chrome_trace *trace, uint32_t series);

/* The latest image of a pid. These return NULL or NO_THREAD past the limit, or without memory. */
struct chrome_process *chrome_trace_process(struct chrome_trace *trace, int64_t pid);
struct chrome_process *chrome_trace_next_image(struct chrome_trace *trace, int64_t pid);
uint32_t chrome_trace_thread(struct chrome_trace *trace, const struct chrome_process *process,
                             int64_t tid, bool is_async);

/* Replaces a name, unless `text` is empty. */
void chrome_trace_label(struct chrome_trace *trace, char **label, struct text text);

/* Each gives items back in its order: by pairing key and time, or as they are to be replayed. */
void chrome_put_unpaired(struct chrome_trace *trace, const struct chrome_item *item);
bool chrome_take_unpaired(struct chrome_trace *trace, struct chrome_item *item);
void chrome_put_ordered(struct chrome_trace *trace, const struct chrome_item *item);
bool chrome_take_ordered(struct chrome_trace *trace, struct chrome_item *item);

/* Of two spans with the same times, most writers give the child first, as it ends first. */
uint64_t chrome_order_children_first(uint64_t place_in_file);

/* The two later stages. */
void chrome_pair(struct chrome_trace *trace, const char *path);
void chrome_replay(struct chrome_trace *trace, struct sink *sink, const char *path);
