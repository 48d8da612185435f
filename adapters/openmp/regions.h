/* Parallel regions. Each stretch of a thread's work, from one barrier to the next, is a job. */
#pragma once

#include "tasks.h"

/* That of the calling thread's innermost implicit task, or NULL if it is not being followed. */
struct context *implicit_context(void);

/* `around` is the context that meets the construct. */
void region_begin(ompt_data_t *parallel, const struct context *around, const void *code);

/* OMPT's callbacks. */
void on_implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t *parallel, ompt_data_t *data,
                      unsigned team_size, unsigned index, int flags);
void on_barrier(ompt_scope_endpoint_t endpoint, const ompt_data_t *parallel, const void *code);
