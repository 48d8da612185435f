/* Does items of work on several threads, so that it looks as if they had been done in order. For a
 * command, never for a host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct parallel_work {
    size_t count;
    void *context;

    /* On any thread. Its warnings are held back until just before its result is collected. */
    void *(*work)(void *context, size_t item);

    /* On the calling thread, in the order of the items. It owns the result. False ends the work. */
    bool (*collect)(void *context, size_t item, void *result);

    /* For results that were made ahead of such an end. */
    void (*discard)(void *context, void *result);
};

/* Only a few results a thread wait to be collected. Returns false if `collect` did. */
bool parallel_run(const struct parallel_work *work, unsigned threads);
