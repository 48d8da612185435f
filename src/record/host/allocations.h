/* What allocators report: each capture's total for each device, and a record of each change. */
#pragma once

#include <stdbool.h>

#include "opscope/opscope.h"
#include "record/journal_layout.h"

/* The counter of a block's `device`, or 0 past the last. */
opscope_name allocations_device(unsigned device);

/* Records now the frees that came while the capture was not looking. */
void allocations_catch_up(enum owner owner);

/* Starts a capture's totals again from 0. It should not be recording. */
void allocations_forget(enum owner owner);
void allocations_after_fork(void);

/* While this holds, the calling thread's blocks are the profiler's own, and are not counted.
 * Returns what held before. */
bool allocations_set_own(bool are_own);
