/* Jobs that are awaited together: a task's children, a taskgroup, a team between two barriers, or
 * the readers of an address. There may be millions, but only the last to finish holds anything up.
 * So a cohort lists a few, and remembers which was last.
 *
 * A NULL cohort is one that there was no memory for, and its jobs are not known. */
#pragma once

#include <opscope/adapter.h>
#include <stdatomic.h>

enum { COHORT_LISTED = 16 };

struct cohort {
    _Atomic uint64_t claims; /* its holders, and above them its unfinished members */
    _Atomic uint64_t last;   /* twice the id, plus 1 until a wait has taken the job's arrow */

    /* These are for the one task that made it. */
    bool has_unlisted;
    size_t listed_count;
    uint64_t listed[COHORT_LISTED];
};

/* The caller holds it. */
struct cohort *cohort_create(void);
struct cohort *cohort_hold(struct cohort *cohort);
void cohort_release(struct cohort *cohort);

/* A member holds it until it finishes. Any thread may do both. */
struct cohort *cohort_join(struct cohort *cohort);
void cohort_finish(struct cohort *cohort, uint64_t id, bool has_arrow);
bool cohort_is_finished(const struct cohort *cohort);

void cohort_list(struct cohort *cohort, uint64_t id);

/* Copies the listed jobs, and returns how many. */
size_t cohort_listed(const struct cohort *cohort, opscope_job jobs[COHORT_LISTED]);

/* The id of the member that has finished last, or 0. */
uint64_t cohort_last(const struct cohort *cohort);

/* Ends a wait for all the members, which have finished. `name` is that of its span. */
void cohort_end_wait(struct cohort *cohort, opscope_span wait, opscope_name name);

/* For a list. It draws no arrow, and 0 is a job that is not known. */
static inline opscope_job job_with_id(uint64_t id)
{
    return opscope_adapter_job(id, 0, 0, 0);
}
