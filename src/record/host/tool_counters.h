/* Counters for the tools. A sample may come where no tool can be called, so it is first noted, and
 * then sent by the next tool_call of any thread. Of several that wait, the last is sent. */
#pragma once

#include "opscope/opscope.h"

/* Does nothing unless a tool wants it. Safe anywhere. */
void tool_counters_note(opscope_name name, double value);

/* Sends what was noted, if that is safe here. `caller` is where the program called us from. */
void tool_counters_send(const void *caller);

/* Only within a tool_call. */
void tool_counters_catch_up(void);

void tool_counters_after_fork(void);
