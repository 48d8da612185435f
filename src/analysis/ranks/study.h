/* What the stages of ranks_analyse() share, and the stages in their order. */
#pragma once

#include "analysis/ranks/match.h"
#include "analysis/ranks/ranks.h"

#define NO_MEETING UINT32_MAX

/* What is worked out for one part. */
struct arrival {
    int64_t worked_ns;  /* a clock that stands still while its process is idle in a collective */
    int64_t awaited_ns; /* when the rank that it waited for arrived. 0 if it is to be passed over */
    int64_t waited_ns;
    int64_t caused_ns;
    int64_t late_ns;
    struct part origin; /* the arrival that most of its waiting is charged to */
    uint32_t meeting;   /* or NO_MEETING */
};

/* What led up to a meeting. */
struct lead_up {
    uint32_t since;      /* the meeting after which its ranks were last in step, or NO_MEETING */
    struct part typical; /* the part whose process did the median amount of work since then */
};

struct studied_process {
    struct arrival *arrivals;
    uint32_t row;
    int64_t waited_until_ns; /* collectives may overlap, and no moment counts twice */
    int64_t late_until_ns;
};

struct studied_rank {
    uint32_t first_process;
    uint32_t end_process;
    uint32_t chief_process; /* the one with the most collectives */
    int64_t worked_ns;      /* from its first collective to its last */
    int64_t usual_limit_ns; /* its greatest lateness, but for a few */
};

struct study {
    const struct rank_set *set;
    struct ranks_options options;
    struct matching matching;
    struct ranks_report *report;
    struct studied_process *processes;
    struct studied_rank *ranks; /* as the report's rows */
    struct lead_up *lead_ups;   /* by meeting */
};

static inline struct arrival *arrival_of(const struct study *study, struct part part)
{
    return &study->processes[part.process].arrivals[part.collective];
}

/* The same process's part in another meeting, which may be NO_MEETING. NULL unless it is earlier.
 */
const struct part *study_earlier_part(const struct study *study, struct part part,
                                      uint32_t meeting);

/* The step that a moment is in or between steps leads up to, or NO_STEP. */
int64_t step_at(const struct rank_process *process, int64_t time_ns);

struct meeting_label study_label(const struct study *study, struct part part);

struct keyed {
    int64_t key;
    uint32_t index;
};

int compare_keyed(const void *left, const void *right);

/* The lower one, so that half of the ranks can be late. */
struct keyed sort_for_median(struct keyed *items, size_t count);

/* Part of find_waits(). `scratch` has room for every rank. */
void excuse_workers(struct study *study, struct keyed *scratch);

/* Each returns false if there is no memory. */
bool find_waits(struct study *study);
bool find_stragglers(struct study *study);
bool acquit_workers(struct study *study);
bool find_causes(struct study *study);
bool find_stuck(struct study *study);
void find_heat(struct study *study);
