/* How far two runs' means may differ by chance. docs/diff.md gives the method and its reasons. */
#pragma once

#include <stddef.h>

#include "analysis/diff_run.h"

enum { DIFF_LEAST_BATCHES = 3, DIFF_MAX_FREEDOM = 100 };

/* Long batches take in what happens only now and then, so they give the mean. Short ones let the
 * interruptions of a busy machine be trimmed away, so they may give better evidence. */
enum batch_length { LONG_BATCHES, SHORT_BATCHES, BATCH_LENGTHS };

/* In the order of the run. Each is a sum over some steps or calls. */
struct batches {
    double sums[DIFF_MAX_BATCHES];
    double sizes[DIFF_MAX_BATCHES];
    size_t count; /* at least 1 */
};

/* What one run's batches say of a mean. */
struct estimate {
    double mean;     /* without the highest and the lowest fifth */
    double variance; /* of that mean */
    double spread;   /* the logarithm of a high batch over a low one */
    size_t freedom;  /* the degrees behind the variance; 0 if there are too few batches to tell */
};

/* Trimming takes more from short batches than from long ones, so these are joined to be as long as
 * the other run's will be. `other` may be `batches`. */
struct estimate estimate_of(const struct batches *batches, const struct batches *other,
                            enum batch_length length);

/* What a diff's comparisons share. Start from all zero. */
struct noise_model {
    size_t comparisons;
    double shift;   /* the middle row's log ratio */
    double machine; /* as much of that as is put down to the machine */
    double drift;   /* the standard deviation of rows around the shift */
    double critical[DIFF_MAX_FREEDOM + 1];
};

/* What moves a row for a whole run, as a neighbour or the place of its memory does, leaves no mark
 * on its batches. It shows across the rows, most of which have not changed. `spread` is how far the
 * machine's speed was seen to wander within a run. The ratios are overwritten. */
void noise_model_fit(struct noise_model *model, double *log_ratios, size_t count, double spread);

/* The logarithm of b's mean over a's. `floor` is added to both, so that 0 has one. */
double log_ratio(struct estimate a, struct estimate b, double floor);

/* How far log_ratio() may be from the machine's by chance. Both need some freedom. */
double noise_of(struct noise_model *model, struct estimate a, struct estimate b, double floor);
