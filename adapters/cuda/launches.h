/* Ties an activity record to the call that queued its work, by CUPTI's correlation id. */
#pragma once

#include <opscope/adapter.h>

/* Records the submission, on the calling thread. */
opscope_job launch_submit(uint32_t correlation, opscope_name name, const opscope_job *after,
                          size_t count);

/* The driver's call within the runtime's may have an id of its own. */
void launch_alias(uint32_t correlation, opscope_job job);

/* The job that was submitted under that id, with the name and the stream that its run has. It can
 * be taken once. One that is not known is a new job, with no submission. */
opscope_job launch_take(uint32_t correlation, uint32_t or_else, opscope_name name,
                        opscope_name stream);
