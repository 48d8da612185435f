/* The process's interned names. They live in private memory, so that they exist before there is a
 * journal and survive fork, and are copied into the journal for its readers. */
#pragma once

#include <stdint.h>

#include "event/job.h"
#include "event/name_table.h"
#include "opscope/opscope.h"
#include "record/journal.h"

struct builtin_names {
    opscope_name frame_number;
    opscope_name frame_rate;
    opscope_name api_calls;
    opscope_name api_concurrency;
    opscope_name optimizer_step;
    opscope_name steps_track;
    opscope_name job_arrow;
    opscope_name job_keys[JOB_KEYS];
    opscope_name job_submit;
    opscope_name job_depend;
    opscope_name job_more;
    opscope_name default_stream;
};

extern struct builtin_names builtin_names;

/* The strings are not terminated, and are empty for a name that was never given out. */
struct name_key names_text(opscope_name name);

/* Interns a name that is given in up to four parts, without malloc(). A very long one is cut. */
opscope_name names_intern_joined(const char *category, const struct text *parts, size_t part_count,
                                 struct text device, uint32_t class);

/* These need process_lock(). */
void names_init(void);
void names_attach(struct journal *target); /* NULL to detach. Safe in a signal handler */
void names_set_limit(uint64_t max_names);
