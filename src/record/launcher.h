/* What torchrun, mpirun or srun has told a process about its job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/stream.h"

struct rank launcher_rank(void);

/* Sets RUN_RANKS_VARIABLE. False without memory. */
bool launcher_export_variables(void);

/* Whether it starts a failed job's ranks again, with the same command line. */
bool launcher_restarts_ranks(void);

/* Whether it says that this is the first of its ranks on this host. */
bool launcher_is_first_on_host(void);

/* When it started on this host, by the wall clock: files since then are this job's. 0 if unknown.
 */
int64_t launcher_start_ns(void);
