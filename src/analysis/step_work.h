/* What was done in each step: the work that began within it, on any thread of its process. */
#pragma once

#include "analysis/own_time.h"
#include "analysis/steps.h"

struct step_figures {
    int64_t forward_ns;
    int64_t backward_ns;
    int64_t operator_ns; /* an operator within another is counted once */
    int64_t operator_count;
    int64_t allocated_bytes;
};

struct step_work {
    struct sink sink;
    struct step_cursor cursor;
    struct step_figures *figures; /* one for each of the cursor's steps */
    struct name_roles roles;
    struct span_stacks layers;
    struct span_stacks operators;
    bool out_of_memory;
};

/* The steps must outlive it, unchanged. False if there is no memory. */
bool step_work_init(struct step_work *work, const struct steps *steps);
void step_work_free(struct step_work *work);
