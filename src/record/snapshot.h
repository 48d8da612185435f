/* What a journal holds at one moment, and how far each thread has been read.
 *
 * A snapshot is a cut in time: it has every record stamped before `cutoff_ticks` that anything
 * else in it can depend on. So a span's begin is always read before its end on another thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/name_table.h"
#include "event/stream.h"
#include "record/journal.h"

struct chunk_view {
    struct chunk *chunk;
    uint32_t thread;
    uint32_t sequence;
    uint32_t committed;
    bool is_sealed;
    bool has_foreign;
};

struct journal_thread {
    uint32_t id;
    int32_t tid;
    uint32_t sequence; /* the next record is in this chunk, */
    uint32_t offset;   /* so far in */
    uint64_t serial;   /* of its next begin */
    int64_t last_ns;
    char *name;
    bool has_own_name; /* the program's, which outranks the kernel's */
    bool has_exited;
    struct track *tracks[OWNERS]; /* each made on first use */

    struct chunk_view *view; /* its unread chunks in this snapshot */
    struct chunk_view *views_end;
};

struct snapshot {
    struct journal *journal;
    bool is_live;
    bool is_damaged;
    struct tick_clock clock;
    uint64_t cutoff_ticks;
    uint64_t horizon_ticks; /* a stamp after this is wrong, and must not wait for ever */

    struct name_table names;
    uint32_t names_read_bytes;

    struct chunk_view *views; /* by thread, then by sequence */
    size_t view_count;
    size_t view_capacity;
    struct journal_thread *threads; /* by id */
    size_t thread_count;
    size_t thread_capacity;
};

void snapshot_init(struct snapshot *snapshot, struct journal *journal, bool is_live);
void snapshot_free(struct snapshot *snapshot);

/* False if there is no memory, which leaves all the records where they are. */
bool snapshot_take(struct snapshot *snapshot);

bool snapshot_read_names(struct snapshot *snapshot);

struct journal_thread *snapshot_find_thread(const struct snapshot *snapshot, uint32_t id);

/* Moves the other threads. NULL if there is no memory or it is there already. */
struct journal_thread *snapshot_add_thread(struct snapshot *snapshot, uint32_t id, int32_t tid);

/* Marks the threads that have exited and have been read to the end. */
void snapshot_notice_exits(struct snapshot *snapshot);

/* Frees the chunks that have been read, and forgets threads that have left nothing behind.
 * Call only once a checkpoint holds the cursors. */
void snapshot_recycle(struct snapshot *snapshot);

static inline const struct record *view_record(const struct chunk_view *view, uint32_t offset)
{
    return (const struct record *)(const void *)((const char *)view->chunk + offset);
}
