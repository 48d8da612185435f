/* MXNet's objects, behind handles that can be checked. A handle is not an address: it is a place
 * in a table that is never freed, and the number of that place's present tenant. */
#pragma once

#include <stdint.h>

#include "event/event.h"
#include "opscope/opscope.h"
#include "record/host/lock.h"

enum object_kind {
    OBJECT_FREE,
    OBJECT_DOMAIN,
    OBJECT_TASK,
    OBJECT_FRAME,
    OBJECT_EVENT,
    OBJECT_COUNTER,
    OBJECT_ANY_TIMED /* only to ask for: a task, a frame or an event */
};

/* A start that awaits its stop. It is kept even if nothing was recorded, so that stops pair. */
struct start {
    uint64_t thread;
    const void *coroutine; /* may be NULL */
    opscope_span span;
};

struct object_state {
    enum object_kind kind;
    opscope_name name;
    char *text; /* its name, for messages and, in a domain, for its objects' category */

    struct start *starts; /* oldest first */
    size_t start_count;
    size_t start_capacity;

    uint64_t frames_started;
    uint64_t frames_stopped;
    int64_t first_start_ns;
    int64_t last_stop_ns;

    struct number value;
};

struct object {
    struct lock lock;
    uint32_t tenant;
    _Atomic uint32_t next_free;
    struct object_state state;
};

/* These set the thread's last error when they fail. */
void *handle_create(enum object_kind kind, opscope_name name, const char *text);
int handle_destroy(void *handle, enum object_kind kind);

/* The object, locked. */
struct object *handle_lock(void *handle, enum object_kind kind);

static inline void object_unlock(struct object *object)
{
    lock_release(&object->lock);
}

const char *object_kind_name(enum object_kind kind);
