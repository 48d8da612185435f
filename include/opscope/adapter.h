/* Extra entry points for opscope's own adapters and Python package. Not a frozen interface, but a
 * function that changes takes a new name: an adapter may meet the library of another release. */
#ifndef OPSCOPE_ADAPTER_H
#define OPSCOPE_ADAPTER_H

#include "opscope.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OPSCOPE_WANTS_ANYTHING = 1 << 0,  /* a capture is recording */
    OPSCOPE_WANTS_OPERATORS = 1 << 1, /* ... with profile_symbolic or profile_imperative */
    OPSCOPE_WANTS_SHAPES = 1 << 2,    /* ... with record_shapes */
    OPSCOPE_WANTS_MEMORY = 1 << 3,    /* ... with profile_memory */
    OPSCOPE_WANTS_LAYERS = 1 << 4,    /* ... with profile_layers */

    /* A capture wants operators, memory or layers, or will without a call from the program: it is
     * paused, between the steps of its schedule, or that of `opscope run`. */
    OPSCOPE_WANTS_ADAPTERS_READY = 1 << 5,
    OPSCOPE_WANTS_LAYERS_READY = 1 << 6, /* the same, for layers alone */
    OPSCOPE_WANTS_STEPS_READY = 1 << 7,  /* the same, for layers or a schedule */

    /* The program's own capture is recording. So watchers hear of its end under `opscope run` too,
     * before its file is flushed. */
    OPSCOPE_WANTS_FOR_PROGRAM = 1 << 8,

    /* VTune or Nsight is attached, and not paused. It counts as a capture for operators, memory and
     * layers, and for being ready for them. */
    OPSCOPE_WANTS_TOOLS = 1 << 9
};

/* What the captures want at this moment. One load. */
OPSCOPE_API unsigned opscope_adapter_wants(void);

/* Calls `changed` now, and whenever opscope_adapter_wants() changes, so that an adapter can take
 * its hook out while nothing is recorded. Calls are serialised, come on any thread, and must not
 * change settings or state. There is room for 16 watchers, which are never removed. */
OPSCOPE_API int opscope_adapter_watch(void (*changed)(unsigned wants));

/* Stops the program's capture and closes its file for good: the next start is a new recording. */
OPSCOPE_API int opscope_adapter_close(void);

/* The file that the program's capture has open, or "". Release it with free(). */
OPSCOPE_API char *opscope_adapter_file(void);

/* `with opscope.profile()`. Entering changes some settings and starts a new recording with fresh
 * statistics, all or nothing; one under way into the same file is borrowed instead. It returns
 * what was there before, or NULL. Leaving closes the file, brings that back, and frees it. */
typedef struct opscope_outside opscope_outside;
OPSCOPE_API opscope_outside *opscope_adapter_enter(size_t count, const char *const *keys,
                                                   const char *const *values);
OPSCOPE_API int opscope_adapter_leave(opscope_outside *outside);

/* The two halves of a command for servers. `verb` is one of those in docs/servers.md. Release the
 * command with free(). */
OPSCOPE_API char *opscope_adapter_make_command(const char *verb, size_t count,
                                               const char *const *keys, const char *const *values);
OPSCOPE_API int opscope_adapter_send_command(const char *command);

/* This process's rank, or -1. The size of its job is 0 if that is not known. */
OPSCOPE_API int opscope_adapter_rank(int *world_size);

/* Start and stop a Task, Frame or Event on behalf of a coroutine, which shares its thread with
 * others. A stop ends that coroutine's latest start, and otherwise behaves as usual. */
OPSCOPE_API int opscope_adapter_start_as(void *handle, const void *coroutine);
OPSCOPE_API int opscope_adapter_stop_as(void *handle, const void *coroutine);

/* An arrow on the timeline, from the innermost span that is open on one thread to that of another
 * moment. Each end goes to the captures that have `span`, which the calling thread has open. Both
 * ends give the same `name`. Starting returns an id that no other process has, or 0, which is
 * inert. An arrow ends once. Give an end before any child of `span` begins, or Perfetto may tie it
 * to the child. */
OPSCOPE_API uint64_t opscope_adapter_flow_start(opscope_span span, opscope_name name);
OPSCOPE_API void opscope_adapter_flow_end(opscope_span span, opscope_name name, uint64_t flow);

/* The arguments "shapes" and "dtypes" as one number, for inputs that recur. Only so many are kept:
 * if the result is 0, attach the strings instead. `span` is one that the calling thread began. */
enum { OPSCOPE_INPUTS_BITS = 21 }; /* the result has no more */
OPSCOPE_API opscope_name opscope_adapter_intern_inputs(const char *shapes, const char *dtypes);
OPSCOPE_API void opscope_adapter_set_inputs(opscope_span span, opscope_name inputs);

/* Jobs that two processes, or a callback and a later record, must find by a number. Ids are below
 * 2^53 and not 0. Reserving returns the first of `count` that no other process has. */
OPSCOPE_API uint64_t opscope_adapter_new_job_ids(uint64_t count);
OPSCOPE_API uint64_t opscope_adapter_job_id(opscope_job job);
OPSCOPE_API opscope_job opscope_adapter_job_submit(uint64_t id, opscope_name name,
                                                   opscope_name stream, const opscope_job *after,
                                                   size_t count);

/* The job with that id, which was submitted somewhere, and may be given a better name and stream
 * now. `submitted_ns` is 0 if it is not known. It records nothing. */
OPSCOPE_API opscope_job opscope_adapter_job(uint64_t id, opscope_name name, opscope_name stream,
                                            int64_t submitted_ns);

/* The same job, with the name and the stream that its run turns out to have. */
OPSCOPE_API opscope_job opscope_adapter_job_renamed(opscope_job job, opscope_name name,
                                                    opscope_name stream);

/* These make a wait of a span that the calling thread has open, for a call that learns late that it
 * blocks. End it with opscope_wait_end() alone. A `stream` of 0 means everything. */
OPSCOPE_API opscope_wait opscope_adapter_waits_for(opscope_span span, const opscope_job *jobs,
                                                   size_t count);
OPSCOPE_API opscope_wait opscope_adapter_waits_for_stream(opscope_span span, opscope_name stream);

/* In place of opscope_end(), for a span that only details the one around it. It does not nest, so
 * the outer span keeps its self time. */
OPSCOPE_API void opscope_adapter_end_apart(opscope_span span);

/* A span that is already over, on a track of its own, which is opscope_intern("", "its name").
 * Times are those of opscope_now_ns(). It has one integer argument, unless `key` is 0. */
OPSCOPE_API void opscope_adapter_report(opscope_name track, opscope_name name, int64_t start_ns,
                                        int64_t end_ns, opscope_name key, int64_t value);

/* A runtime has lost `count` events. Each capture that is recording shows them as dropped. */
OPSCOPE_API void opscope_adapter_count_dropped(uint64_t count);

/* An optimizer has finished a step. With profile_layers, the time since the one before is a Frame:
 * "step", in domain "Optimizer". With or without it, these drive the schedule, until the program
 * stops a Frame of its own or calls opscope_step(). Each recording numbers them from 0. */
OPSCOPE_API void opscope_adapter_optimizer_step(void);

/* These leave set-up and idle time out of a recording's first step. It lasts from the first call of
 * a model since the recording began and the last optimizer was made, or else from the later of
 * those two. */
OPSCOPE_API void opscope_adapter_optimizer_made(void);
OPSCOPE_API void opscope_adapter_model_called(void);

/* Whether the calling thread has been named. A name that is only a default must not replace it. */
OPSCOPE_API bool opscope_adapter_thread_has_name(void);

/* The counter of cpu/0, for malloc() alone: from now on, other allocators get one of their own. */
OPSCOPE_API opscope_name opscope_adapter_intern_malloc(void);

/* Starts the background thread now if anything is recorded, for an adapter whose events cannot.
 * It allocates. */
OPSCOPE_API void opscope_adapter_settle(void);

/* Does now what a normal exit does, for a process that will leave through _exit(). */
OPSCOPE_API void opscope_adapter_exit(void);

#ifdef __cplusplus
}
#endif
#endif
