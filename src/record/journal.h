/* Making, opening and finding journals. A journal's process holds its lock until it dies or execs,
 * through the mapping as well as the descriptor, so a journal that can be locked is an orphan. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/file.h"
#include "event/stream.h"
#include "record/journal_layout.h"

#define JOURNAL_SUFFIX ".opscope-journal"

struct journal {
    struct journal_header *header; /* the start of the mapping */
    size_t size;
    struct held_file file;
    char path[PATH_MAX]; /* "" if it is in anonymous memory */

    /* Copied from the header, where they could be overwritten after they were checked. */
    uint32_t chunk_bytes[CHUNK_SIZES];
    uint32_t chunk_capacity[CHUNK_SIZES];

    uint64_t allowance_bytes; /* its share of the file system */
    _Atomic uint64_t reserved_bytes;
};

/* What the settings decide. */
struct journal_choices {
    char folder[PATH_MAX]; /* or "" */
    uint64_t buffer_size;
    bool avoids_cpu_counter;
};

struct journal_options {
    struct journal_choices choices;
    char runtime_folder[PATH_MAX]; /* $XDG_RUNTIME_DIR, or "" */
    char process_name[256];
    struct rank rank;
    struct capture_plan plans[OWNERS];
};

/* Safe in a signal handler. Warns if it has to settle for less than its first choice of place.
 * Fails only if not even anonymous memory can be had. */
bool journal_create(struct journal *journal, const struct journal_options *options);

void journal_set_rank(struct journal *journal, struct rank rank);

enum journal_access { JOURNAL_ORPHANED, JOURNAL_LIVE, JOURNAL_UNUSABLE };

/* Maps an existing journal of this user's, and takes its lock if it is an orphan. */
enum journal_access journal_open(struct journal *journal, const char *path, struct error *error);

void journal_close(struct journal *journal);
void journal_remove(struct journal *journal);

/* After fork: lets go of the parent's file, but leaves private scratch at its addresses, for a
 * record that a signal handler's fork() has interrupted. */
void journal_disown(struct journal *journal);

/* False once the file system is short of room, which a job's many journals may have made it. */
bool journal_may_grow(const struct journal *journal);

/* Puts memory behind a range before it is touched, since touching a hole on a full file system is
 * SIGBUS. If there is no room, the range becomes private memory. `offset` is on a page boundary.
 * Safe in a signal handler. */
bool journal_reserve(struct journal *journal, size_t offset, size_t size);

/* The same for the first `size` bytes of a region, of which `*reserved` have memory already. */
bool journal_extend(struct journal *journal, size_t region_at, size_t *reserved, size_t size);

/* Whether a range of someone else's journal can be read without SIGBUS. */
bool journal_is_readable(const struct journal *journal, size_t offset, size_t size);

static inline char *journal_at(const struct journal *journal, size_t offset)
{
    return (char *)journal->header + offset;
}

static inline size_t journal_chunk_offset(const struct journal *journal, enum chunk_size size,
                                          uint32_t index)
{
    size_t start = size == CHUNK_SMALL ? JOURNAL_SMALL_CHUNKS_AT : JOURNAL_LARGE_CHUNKS_AT;
    return start + (size_t)index * journal->chunk_bytes[size];
}

/* Whether it belongs to a process under `opscope run -o trace_path`. Takes no lock. */
bool journal_is_of_run(const char *path, const char *trace_path);

/* Removes a journal whose process was killed while making it, and which so holds nothing. */
bool journal_remove_if_stillborn(const char *path);

/* Calls `visit` with each of this user's journals in the usual folders and in `extra_folder`,
 * which may be NULL. */
void journal_for_each(const char *extra_folder, void (*visit)(const char *path, void *context),
                      void *context);

/* The journals there that a run's processes made after changing their user. Only root sees any. */
size_t journal_count_other_users(const char *extra_folder, const char *run_id);
