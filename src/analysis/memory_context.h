/* Follows the open spans of each track, to say which layer and operator a block belongs to. */
#pragma once

#include <stdbool.h>

#include "analysis/memory_record.h"
#include "event/span_stacks.h"

enum span_role {
    SPAN_IS_UNKNOWN,
    SPAN_IS_IGNORED, /* the profiler's own */
    SPAN_IS_OTHER,
    SPAN_IS_FRAME,
    SPAN_IS_LAYER,
    SPAN_IS_BACKWARD_LAYER,
    SPAN_IS_OPERATOR,
    SPAN_IS_CUSTOM_OPERATOR,
    SPAN_IS_BACKWARD_NODE, /* autograd's wrapper, which stands for the node that it names */
};

/* Takes off the part of `name` that a user would leave out. */
enum span_role span_role_of(const char *category, const char **name);

/* A stack for each kind, so that one span's ending out of turn leaves the other kinds right. */
struct context_tracker {
    struct span_stacks layers;
    struct span_stacks operators;
    struct span_stacks others;
};

void context_tracker_init(struct context_tracker *tracker);

/* Leaves it ready for another stream. */
void context_tracker_free(struct context_tracker *tracker);

/* `name` is what a context will have for it. False if there is no memory. */
bool context_tracker_begin(struct context_tracker *tracker, const struct track *track,
                           const struct event *begin, enum span_role role, uint32_t name);
void context_tracker_end(struct context_tracker *tracker, const struct track *track,
                         const struct event *end, enum span_role role);

struct memory_context context_tracker_now(const struct context_tracker *tracker,
                                          const struct track *track);
