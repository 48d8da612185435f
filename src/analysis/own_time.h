/* Self time among some spans only, such as layers: a span's time less that of the others of its
 * kind within it. Each moment is then counted once, however they nest. */
#pragma once

#include "event/span_stacks.h"

/* The first member of an entry in the stacks, which hold only the spans of that kind. */
struct own_span {
    struct stacked_span stacked;
    uint64_t outer_id; /* its own, if it is the outermost */
    int64_t inner_ns;
    bool is_backward; /* it is a backward span, or is within one */
};

/* For an EVENT_BEGIN. Returns the entry, or NULL if there is no memory. */
void *own_time_begin(struct span_stacks *stacks, const struct track *track,
                     const struct event *begin, bool is_backward);

/* For an EVENT_SPAN or an EVENT_ABANDON. Moves the entry into `ended`, which is left alone if the
 * span's begin was not seen, and returns the span's own time. */
int64_t own_time_end(struct span_stacks *stacks, const struct track *track, const struct event *end,
                     void *ended);
