/* How jobs and waits are written: as spans with these arguments. docs/jobs.md specifies them.
 *
 *   a submission   "submit" in CATEGORY_JOB: ID, NAME, perhaps STREAM or POOL, perhaps AFTER
 *   a later edge   "depend" in CATEGORY_JOB: ID, AFTER
 *   a withdrawal   "cancel" in CATEGORY_JOB: ID
 *   a run          any other span with ID: perhaps STREAM or POOL, perhaps QUEUED
 *   a wait         any span with WAITS_FOR, WAITS_FOR_STREAM or WAITS_FOR_ALL
 *
 * A list is decimal ids between commas, where 0 is a job that is not known. A long one goes on in
 * spans "more", directly within the span that it belongs to and under the same key. */
#pragma once

#include <stdint.h>

#include "base/text.h"

#define CATEGORY_JOB "job"
#define NAME_JOB_SUBMIT "submit"
#define NAME_JOB_DEPEND "depend"
#define NAME_JOB_CANCEL "cancel"
#define NAME_JOB_MORE "more"
#define NAME_JOB_ARROW "job"

/* Ids are unique across processes, and small enough for JavaScript to show. */
#define JOB_ID_LIMIT ((uint64_t)1 << 53)

enum job_key {
    JOB_KEY_ID,               /* an integer */
    JOB_KEY_NAME,             /* what its run will be called */
    JOB_KEY_STREAM,           /* a queue of its process that runs one job at a time, in order */
    JOB_KEY_POOL,             /* one that does not */
    JOB_KEY_AFTER,            /* a list */
    JOB_KEY_QUEUED,           /* nanoseconds from its submission to its start */
    JOB_KEY_WAITS_FOR,        /* a list */
    JOB_KEY_WAITS_FOR_STREAM, /* the name of a stream or a pool */
    JOB_KEY_WAITS_FOR_ALL,    /* true */
    JOB_KEYS
};

static const char *const job_keys[JOB_KEYS] = {"job_id",    "job_name",         "job_stream",
                                               "job_pool",  "job_after",        "queued_ns",
                                               "waits_for", "waits_for_stream", "waits_for_all"};

/* A stream is interned with its key for a category. */
static inline enum job_key job_key_of_stream(struct text category)
{
    return text_equal(category, text_of(job_keys[JOB_KEY_POOL])) ? JOB_KEY_POOL : JOB_KEY_STREAM;
}
