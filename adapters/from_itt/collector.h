/* A collector for Intel's ITT API. Each file gives a list of the functions that it stands in for.
 */
#pragma once

#define INTEL_NO_MACRO_BODY /* the functions themselves, not calls through pointers */
#define INTEL_ITTNOTIFY_API_PRIVATE
#include <ittnotify.h>

#include "labels.h"

struct hook {
    const char *name; /* NULL ends a list */
    void (*function)(void);
};

/* HOOK(x) puts on_x() in the place of __itt_x(). This form is for a function that older headers
 * lack. */
#define UNCHECKED_HOOK(name)                      \
    {                                             \
        "__itt_" #name, (void (*)(void))on_##name \
    }

/* It does not compile unless the type is that in Intel's header. */
#define HOOK(name)                                                                      \
    {                                                                                   \
        "__itt_" #name, (void (*)(void)) _Generic(&on_##name, __typeof__(&__itt_##name) \
                                                  : on_##name)                          \
    }

extern const struct hook clock_hooks[], control_hooks[], counter_hooks[], event_hooks[],
    frame_hooks[], handle_hooks[], metadata_hooks[], task_hooks[];

/* Whether the program has paused collection, or asked to leave out the calling thread. */
bool is_silenced(void);
