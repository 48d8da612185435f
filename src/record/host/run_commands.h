/* What `opscope run` and `opscope ctl` have told a job, for a process that joins it late. */
#pragma once

#include "opscope/opscope.h"
#include "record/settings.h"

/* Each applies a list of commands to a capture's settings and state. Going by the outcome alone
 * means that a state which the job has passed through is never entered again. */
void run_commands_from_environment(struct settings *settings, opscope_state *state);
void run_commands_from_file(const char *trace_path, struct settings *settings,
                            opscope_state *state);
