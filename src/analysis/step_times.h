/* What the steps' lengths say: the usual one, warm-up, outliers and drift, and a series to draw.
 *
 * It covers the Frame of the process that spent longest in steps, in every process that has it. */
#pragma once

#include "analysis/step_work.h"

enum { STEP_TIMES_MAX_POINTS = 500 };

/* The steps of a range of numbers, in all those processes. */
struct step_point {
    int64_t first;
    int64_t last;
    int64_t count;
    int64_t total_ns;
    int64_t min_ns;
    int64_t max_ns;
    int64_t forward_ns; /* both are sums */
    int64_t backward_ns;
};

/* The other fields mean nothing while `count` is 0. */
struct step_times {
    size_t count;
    size_t process_count;
    int64_t total_ns;
    int64_t median_ns;
    size_t later_count; /* these three leave out the warm-up */
    int64_t min_ns;
    int64_t max_ns;

    size_t warm_up_count; /* the most slow steps that a process began with */
    const struct step *slowest_warm_up;
    size_t outlier_count;
    int64_t outlier_excess_ns; /* over the median */
    int64_t outlier_above_ns;
    const struct step *slowest_outlier;
    int64_t early_median_ns; /* of one process's first and last quarters. 0 with too few steps */
    int64_t late_median_ns;

    struct step_point points[STEP_TIMES_MAX_POINTS]; /* in order. Some may have no steps */
    size_t point_count;
};

/* `figures` has one for each step, or is NULL. False if there is no memory. */
bool step_times_find(struct step_times *times, const struct steps *steps,
                     const struct step_figures *figures);

static inline int64_t step_duration_ns(const struct step *step)
{
    return MAX(step->end_ns - step->start_ns, 0);
}
