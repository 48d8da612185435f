/* Extra entry points for opscope's own adapters and Python package. Not a frozen interface. */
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

    /* A capture wants operators, or will without a call from the program: it is paused, between
     * the steps of its schedule, or that of `opscope run`. An adapter should be ready. */
    OPSCOPE_WANTS_OPERATORS_READY = 1 << 3
};

/* What the captures want at this moment. One load. */
OPSCOPE_API unsigned opscope_adapter_wants(void);

/* Calls `changed` now, and whenever opscope_adapter_wants() changes, so that an adapter can take
 * its hook out while nothing is recorded. Calls are serialised, come on any thread, and must not
 * change settings or state. There is room for 16 watchers, which are never removed. */
OPSCOPE_API int opscope_adapter_watch(void (*changed)(unsigned wants));

/* Stops the program's capture and closes its file for good: the next start is a new recording. */
OPSCOPE_API int opscope_adapter_close(void);

/* `with opscope.profile()`. Entering changes some settings and starts a new recording with fresh
 * statistics, all or nothing; one under way into the same file is borrowed instead. It returns
 * what was there before, or NULL. Leaving closes the file, brings that back, and frees it. */
typedef struct opscope_outside opscope_outside;
OPSCOPE_API opscope_outside *opscope_adapter_enter(size_t count, const char *const *keys,
                                                   const char *const *values);
OPSCOPE_API int opscope_adapter_leave(opscope_outside *outside);

/* Start and stop a Task, Frame or Event on behalf of a coroutine, which shares its thread with
 * others. A stop ends that coroutine's latest start, and otherwise behaves as usual. */
OPSCOPE_API int opscope_adapter_start_as(void *handle, const void *coroutine);
OPSCOPE_API int opscope_adapter_stop_as(void *handle, const void *coroutine);

/* Does now what a normal exit does, for a process that will leave through _exit(). */
OPSCOPE_API void opscope_adapter_exit(void);

#ifdef __cplusplus
}
#endif
#endif
