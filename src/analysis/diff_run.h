/* One of the two runs that a diff compares: each row's time in batches, both of consecutive
 * steps and of consecutive calls. Memory grows with names, never events. */
#pragma once

#include "analysis/own_time.h"
#include "analysis/stats.h"
#include "analysis/steps.h"

enum { DIFF_MAX_BATCHES = 128 };

enum diff_measure { DIFF_TOTAL, DIFF_SELF, DIFF_MEASURES };

struct diff_sum {
    int64_t calls;
    int64_t ns[DIFF_MEASURES];
};

struct diff_series {
    struct diff_sum whole;
    struct diff_sum in_steps;

    /* step_batch_count of them. NULL while it is in one at most, as names that hold a number are.
     */
    struct diff_sum *by_step;
    size_t first_step_batch;

    /* All but the last have `calls_a_batch` calls, which doubles when there would be too many. */
    struct diff_sum *by_call;
    size_t by_call_count;
    size_t by_call_capacity;
    int64_t calls_a_batch;
};

struct diff_run {
    struct sink sink;
    bool is_by_layer;
    struct stats *losses;    /* it is shown only gaps and the ends of streams */
    struct name_table names; /* those of `series`, in the same order */
    struct diff_series *series;
    size_t series_capacity;

    const struct steps *steps;
    size_t step_batch_count;

    struct step_cursor cursor;
    struct name_roles roles;
    struct span_stacks layers;
    uint32_t *series_of_name; /* for the stream that is being read; its place plus one */
    size_t series_of_name_capacity;
    bool out_of_memory;
};

/* The steps must be known already, and must outlive it. False if there is no memory. */
bool diff_run_init(struct diff_run *run, const struct steps *steps, bool is_by_layer);
void diff_run_free(struct diff_run *run);

/* The place in `steps->items` of a batch's first step. `batch` may be one past the last. */
static inline size_t diff_run_first_step(const struct diff_run *run, size_t batch)
{
    return (batch * run->steps->count + run->step_batch_count - 1) / run->step_batch_count;
}
