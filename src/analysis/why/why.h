/* What each blocking call was waiting for. docs/why.md specifies the answer.
 *
 *     struct why *why = why_create((struct why_options){0});
 *     ...read the trace into why_sink(why)...
 *     const struct why_report *report = why_finish(why, &error);
 *
 * The critical path takes a second reading, into why_path_sink(), and then why_finish_path(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/stats.h"
#include "base/error.h"
#include "event/sink.h"
#include "event/window.h"

/* Past this many, the calls that were blocked least share the row NAME_FOLDED. */
enum { WHY_MAX_WAIT_NAMES = 64 };

enum why_kind { WHY_WORK, WHY_IDLE, WHY_UNKNOWN, WHY_KINDS };

/* How work held a wait up. */
enum why_how {
    HOW_AWAITED,      /* by `other`, a wait */
    HOW_DEPENDENCY,   /* of `other` */
    HOW_STREAM_AHEAD, /* of `other` */
    HOW_WORKER_AHEAD, /* of `other` */
    HOW_SUBMITTER,    /* of `other` */
    HOW_INLINE,       /* within `other`, a job or a wait */
    HOW_OWN,          /* only on a critical path: the thread's own span */
    HOW_LATE,         /* another rank was in it, and had yet to enter a collective */
    HOW_EXCHANGE,     /* a collective, once the ranks had come */
    HOWS
};

/* Why time is unknown. */
enum why_doubt {
    DOUBT_NONE,
    DOUBT_UNKNOWN_JOB,
    DOUBT_NEVER_STARTED,
    DOUBT_NOT_SUBMITTED,
    DOUBT_NO_SUBMISSION,
    DOUBT_NO_SYNC_RECORD,
    DOUBT_CYCLE,
    DOUBT_GAP,
    DOUBT_OTHER_RANK,
    DOUBTS
};

/* Strings are never NULL, and live as long as the analysis. */
struct why_way {
    enum why_how how;
    const char *other;
    const char *place;
    const char *queued_by;
    int64_t ns;
};

struct why_cause {
    enum why_kind kind;
    enum why_doubt doubt;
    const char *category;
    const char *name;
    int64_t ns;
    bool never_ended;
    struct why_way *ways; /* longest first. Only work has any */
    size_t way_count;

    /* Only on a critical path. */
    int64_t first_ns;
    int64_t count;
};

struct why_wait {
    const char *category;
    const char *name;
    int64_t count;
    int64_t unfinished_count;
    int64_t total_ns;
    struct why_cause *causes; /* longest first */
    size_t cause_count;

    /* The jobs that the thread itself ran in these calls. They are no part of `total_ns`. */
    struct why_cause *meanwhile;
    size_t meanwhile_count;
};

enum why_resource { RESOURCE_DEVICE, RESOURCE_STREAM, RESOURCE_POOL, RESOURCE_WORKER, RESOURCES };

struct why_busy {
    enum why_resource resource;
    const char *name;
    int64_t pid;
    int64_t tid; /* a worker's */
    int64_t job_count;
    int64_t busy_ns;
};

struct why_path {
    const char *step_name; /* NULL if it is of the whole run */
    int64_t step_number;
    int64_t step_count;
    bool is_typical;
    const char *thread;
    int64_t pid;
    int64_t tid;
    struct window window;
    struct why_cause *parts; /* by their first moments. They sum to the window */
    size_t part_count;
};

struct why_report {
    struct why_wait *waits; /* longest first */
    size_t wait_count;
    struct why_busy *busy; /* by resource, then busiest first */
    size_t busy_count;
    const struct why_path *path; /* may be NULL */

    int64_t job_count;
    struct window interval; /* what `busy` is a share of */
    int64_t unknown_ns[DOUBTS];
    int64_t unfinished_waits;
    bool blames_unfinished_job;
    int64_t dropped;
    bool damaged;
    bool is_bounded; /* `max_jobs`, or the reader, ended the interval early */
};

/* Which waits to explain. Their causes are sought in the whole trace. */
struct why_filter {
    void *context;
    bool (*keeps_name)(void *context, const char *category, const char *name);
    bool (*keeps_thread)(void *context, const char *name, int64_t tid);
    window_chooser *window_of;
    int64_t min_duration_ns;
};

/* All zero is everything. */
struct why_options {
    uint64_t max_jobs; /* keep only the time in which about this many were met */
    struct why_filter filter;
};

/* From a trace's statistics alone, when its first job was submitted. False if it has none, and so
 * nothing to explain. A new source of jobs that `opscope run` records must be known here. */
bool why_first_job(const struct stats *stats, int64_t *time_ns);

struct why *why_create(struct why_options options); /* NULL if there is no memory */
void why_destroy(struct why *why);
struct sink *why_sink(struct why *why);

/* Call once. The report belongs to the analysis. NULL if there is no memory. */
const struct why_report *why_finish(struct why *why, struct error *error);

enum { WHY_TYPICAL_STEP = -1 };

/* After why_finish(). NULL if the trace has no such step. */
struct sink *why_path_sink(struct why *why, int64_t step_number, struct error *error);
bool why_finish_path(struct why *why, struct error *error);

/* Whether anything that the waits depend on is missing from the trace. */
bool why_is_partial(const struct why_report *report);
