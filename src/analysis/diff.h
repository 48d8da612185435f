/* What changed from run A to run B, and whether that is more than noise. */
#pragma once

#include "analysis/diff_noise.h"

enum diff_side { RUN_A, RUN_B, DIFF_SIDES };

/* In the order that rows are listed. */
enum diff_verdict {
    DIFF_SLOWER,
    DIFF_SLOWER_WITHIN, /* because of what it calls */
    DIFF_NEW,
    DIFF_GONE,
    DIFF_FASTER,
    DIFF_FASTER_WITHIN,
    DIFF_UNSURE, /* its plain mean grew, but that may be chance */
    DIFF_SAME,
    DIFF_VERDICTS
};

/* A row in one run. All zero if it is not there. */
struct diff_figures {
    struct diff_sum whole;
    struct estimate time[DIFF_MEASURES];       /* in ns, a step or a call as the row says */
    struct estimate usual_time[DIFF_MEASURES]; /* the same from short batches */
    double plain_mean_ns;                      /* the total's, with nothing trimmed */
    double calls_a_step;                       /* 0 unless the diff has steps */
};

struct diff_row {
    const char *category; /* B's, if they differ */
    const char *name;
    struct diff_figures runs[DIFF_SIDES];
    enum diff_verdict verdict;
    bool has_namesake; /* in another category */
    bool is_per_step;
    bool is_judged; /* both runs have enough of it to tell a change from noise */
    bool calls_changed;
    bool fails;
    double change; /* of the mean: 0.1 is 10% more. Only for a row of both runs */
    double noise;  /* the growth that chance may give. Only if it is judged */

    /* What the change adds to B: to a step if the diff has steps, or else to the whole run. */
    double cost_ns[DIFF_MEASURES];
};

struct diff {
    const struct diff_run *runs[DIFF_SIDES];
    bool has_limit;
    double limit; /* 0.1 is 10% */

    /* The rest is the result. */
    bool has_steps; /* both have enough, and of the same kind */
    double step_ns[DIFF_SIDES];
    struct diff_row *rows; /* by verdict, and then the most costly first */
    size_t row_count;
    size_t verdict_counts[DIFF_VERDICTS];
    size_t judged_count;
    size_t failed_count;
    double shift;        /* the change of the middle row; 0 if there are few */
    const char *problem; /* why finding nothing would prove nothing; NULL if it would */
};

/* Set the runs, which must outlive it, and the limit. False if there is no memory. */
bool diff_compare(struct diff *diff);
void diff_free(struct diff *diff);

/* The cost that its verdict is about: its self time's, unless that is not where the change is. */
double diff_row_cost_ns(const struct diff_row *row);

static inline bool diff_row_is_shared(const struct diff_row *row)
{
    return row->verdict != DIFF_NEW && row->verdict != DIFF_GONE;
}
