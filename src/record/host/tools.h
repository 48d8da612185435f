/* VTune and Nsight, when they are attached. They are called on the thread that has the event, so
 * they are no sinks: a name that they want has ROUTE_TOOLS, which keeps it off the fast path. */
#pragma once

#include <stdbool.h>

#include "opscope/bridge.h"
#include "record/tool_environment.h"

/* Each is NULL unless its tool is attached. They do not change after tools_init(). */
extern const struct opscope_bridge *bridges[TOOLS];

void tools_init(void);
void tools_after_fork(void);

/* Ends the ranges that are open, with a short wait for other threads', and calls no tool again. */
void tools_close(void);

/* Follows a call by which the program starts, resumes, pauses or stops, whether or not it records.
 */
void tools_follow(opscope_state state);

/* The last such call. Before any, the tools are taken to be running. */
opscope_state tools_followed(void);

void tools_name_thread(const char *name);

/* `caller` is the address that the program called us from. */
void tools_mark(opscope_name name, opscope_mark_scope scope, const void *caller);

/* Goes around every call of a bridge. Entering fails where a tool must not run: in a signal
 * handler, within another call, and after the end. Otherwise it does what was put off. */
struct tool_call {
    int saved_errno;
    int cancel_state;
    bool allocated_for_profiler;
};

bool tool_call_enter(struct tool_call *call);
void tool_call_leave(const struct tool_call *call);
