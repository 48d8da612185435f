/* Moves events from a journal to its captures' files. The recorder's background thread and
 * recovery run the same code; only one thread uses a drain at a time. */
#pragma once

#include <stdbool.h>

#include "record/capture_file.h"
#include "record/replay.h"
#include "record/snapshot.h"

struct drain {
    struct journal *journal;
    struct snapshot snapshot;
    struct replay replay;
    struct capture captures[OWNERS];

    struct buffer checkpoint;
    size_t checkpoint_reserved[2];
    bool has_warned_of_checkpoint;
};

/* NULL if there is no memory. A drain that is not live starts from checkpoint_load(). */
struct drain *drain_create(struct journal *journal, bool is_live);
void drain_destroy(struct drain *drain);

/* Reads what has been recorded, writes it, saves a checkpoint and frees the chunks. The captures
 * in `flushed_owners`, a bit each, are left whole. */
void drain_pass(struct drain *drain, unsigned flushed_owners);

enum replan_flag {
    REPLAN_NEW_FILE = 1 << 0, /* close the present one */
    REPLAN_FINISHED = 1 << 1, /* ... whose recording is finished */
    REPLAN_OPEN_NOW = 1 << 2, /* report a bad path now, not at the first event */
    REPLAN_FLUSH = 1 << 3,    /* report a failed write */
    REPLAN_RESET_STATS = 1 << 4,
};

/* Events so far follow the old plan. If a new file cannot be opened, the old plan stays. */
bool drain_replan(struct drain *drain, enum owner owner, const struct capture_plan *plan,
                  unsigned flags, struct error *error);

bool drain_dump(struct drain *drain, enum owner owner, struct error *error);

struct stats *drain_take_stats(struct drain *drain, enum owner owner, bool reset);

void drain_describe_process(struct drain *drain, const char *name, struct rank rank);

/* How long until the next pass is due. */
int64_t drain_period_ns(const struct drain *drain);

/* The last pass. Closes every file. False if the journal must stay, as the only record of a loss.
 */
bool drain_finish(struct drain *drain);
