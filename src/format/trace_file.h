/* A trace's place on the disk: who is using it, and how a new recording takes it over. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/stream.h"
#include "format/output.h"

enum trace_use { TRACE_UNUSED, TRACE_IN_USE, TRACE_AWAITS_RECOVERY };

/* Of one file, whatever its parts. `journal` gets the journal that it names, or "". An unused
 * file that names one has lost it. */
enum trace_use file_use(const char *path, char journal[PATH_MAX]);

struct claim {
    const char *path;     /* absolute */
    bool goes_beside;     /* the name is a parent's: add the pid */
    bool numbers_earlier; /* keep an earlier trace as NAME.1.EXT, not as NAME.prev.EXT */
    int64_t pid;
    struct rank rank; /* if it is known, it is tried beside the name before the pid is */

    /* A trace from since then is another rank's, or another attempt's. It is numbered. */
    bool is_of_a_job;
    int64_t job_start_ns;
};

/* Opens an empty, locked file. An earlier trace is moved aside. One that is in use or awaits
 * recovery is left alone, with a warning, and the pid is added to the name. */
bool trace_claim(const struct claim *claim, struct output *output, struct error *error);

/* Moves a trace to NAME.prev.EXT, if it is unused and was last written before that time. */
void trace_set_aside(const char *path, int64_t before_ns);
