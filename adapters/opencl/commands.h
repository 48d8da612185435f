/* Commands as jobs, from their call until they are reported. Nothing is kept of them after that. */
#pragma once

#include "queues.h"

enum command_flag {
    COMMAND_BLOCKS = 1 << 0,    /* its call returns once it has ended */
    COMMAND_GATHERS = 1 << 1,   /* with no wait list, it comes after all that is in its queue */
    COMMAND_BARRIER = 1 << 2,   /* all later commands come after it */
    COMMAND_EVENTLESS = 1 << 3, /* its call can give no event */
};

/* One call of a clEnqueue function. The caller fills in the first part. */
struct enqueue {
    cl_command_queue queue;
    const char *name; /* of the job; NULL if it is not to be recorded */
    unsigned flags;
    cl_uint after_count;
    const cl_event *after;
    cl_event *event; /* the program's; once begun, what to give the runtime */

    struct command *command;
    cl_event supplied;
    opscope_span span;
    opscope_wait wait;
};

void enqueue_begin(struct enqueue *enqueue, opscope_name call);

/* Returns `status`. */
cl_int enqueue_end(struct enqueue *enqueue, cl_int status);

/* These begin the span of a blocking call. */
opscope_wait commands_wait_for_queue(opscope_name call, cl_command_queue handle);
opscope_wait commands_wait_for_events(opscope_name call, const cl_event *events, cl_uint count);

/* Report what has ended, without waiting: callbacks may come late, and for a command that failed,
 * never. The first looks only as far as the oldest unfinished command of each queue. */
void commands_collect(void);
void commands_collect_all(void);

/* Whether one of the event's references is ours. */
bool commands_hold(cl_event event);

/* From now on the program can queue commands that do not pass through a layer. */
void commands_note_bypass(void);

/* With the lock held: callbacks for the commands that are under way will do nothing. */
void commands_forget(void);
