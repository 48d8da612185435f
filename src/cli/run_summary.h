/* What `opscope run` prints on stderr once the job is over. Its cost is bounded, however long the
 * trace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct run_findings {
    bool has_events;
    bool has_memory;
    bool has_waits;
    bool has_openmp;
};

/* The top of the table, and the call that was blocked longest. */
struct run_findings print_summary(const char *path);

/* `left` is how many parts could not be gathered. */
void print_next_steps(const char *path, size_t left, struct run_findings findings);
