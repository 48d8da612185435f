/* Finishing what a dead process had begun: cut its files back to the checkpoint, and drain again.
 */
#pragma once

#include <stdbool.h>

#include "record/drain.h"

struct recovery {
    struct journal journal;
    struct drain *drain;
    struct capture_position positions[OWNERS];
    bool is_hopeless; /* the journal is an orphan, and too damaged to be of any use */
};

/* Locks an orphan and reads its checkpoint. Only JOURNAL_ORPHANED needs recovery_close(). */
enum journal_access recovery_open(struct recovery *recovery, const char *path, struct error *error);

/* The trace that a capture was writing, or was about to. False if there is none. */
bool recovery_trace_path(const struct recovery *recovery, enum owner owner, char path[PATH_MAX]);

/* `file` names this journal, and is `trace_path` or one of its parts. If the trace has been moved
 * or renamed since the death, recovery follows it, and whatever else was in its folder. */
void recovery_follow(struct recovery *recovery, const char *trace_path, const char *file);

/* Writes the last events and removes the journal. After a failure it can be run again. */
bool recovery_run(struct recovery *recovery, struct error *error);

void recovery_close(struct recovery *recovery);
