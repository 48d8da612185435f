/* What `opscope run` prints on stderr once the job is over. Its cost is bounded, however long the
 * trace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cli/run_trace.h"

struct run_findings {
    bool has_events;
    bool has_memory;
    bool has_layers;
    bool could_have_layers;
    bool has_waits;
    bool has_openmp;
    bool has_ranks;
};

/* The top of the table, and the call that was blocked longest. `is_brief` leaves out the
 * sections that `stats` can show later. */
struct run_findings print_summary(const char *path, bool is_brief);

/* `left` is how many parts could not be gathered. */
void print_next_steps(const struct run_trace *trace, size_t left, struct run_findings findings);
