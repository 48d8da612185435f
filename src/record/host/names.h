/* The process's interned names. They live in private memory, so that they exist before there is a
 * journal and survive fork, and are copied into the journal for its readers. */
#pragma once

#include <stdint.h>

#include "opscope/opscope.h"
#include "record/journal.h"

struct builtin_names {
    opscope_name frame_number;
    opscope_name frame_rate;
    opscope_name api_calls;
    opscope_name api_concurrency;
};

extern struct builtin_names builtin_names;

/* These need process_lock(). */
void names_init(void);
void names_attach(struct journal *target); /* NULL to detach. Safe in a signal handler */
void names_set_limit(uint64_t max_names);
