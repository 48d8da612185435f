/* Finding and recovering the journals that belong to a trace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/file.h"

struct sweep {
    const char *trace_path;  /* absolute; NULL for every trace of this user's */
    const char *journal_dir; /* one more place to look, or NULL */
    bool is_quiet;           /* about what goes well */
    bool hides_failures;     /* that a later sweep will meet again */

    size_t recovered;
    size_t alive;
    size_t failed;

    /* If not NULL, called with each trace that a journal was recovered into. */
    void (*note_trace)(struct sweep *sweep, const char *path);
};

/* Recovers the orphans, and says so of any that it cannot. */
void sweep_orphans(struct sweep *sweep);
