#include "analysis/own_time.h"

#include "analysis/saturate.h"

void *own_time_begin(struct span_stacks *stacks, const struct track *track,
                     const struct event *begin, bool is_backward)
{
    const struct own_span *outer = span_stacks_top(stacks, track);
    uint64_t outer_id = outer ? outer->stacked.id : begin->span.id;
    is_backward |= outer && outer->is_backward;
    struct own_span *span = span_stacks_push(stacks, track, begin);
    if (span) {
        span->outer_id = outer_id;
        span->is_backward = is_backward;
    }
    return span;
}

int64_t own_time_end(struct span_stacks *stacks, const struct track *track, const struct event *end,
                     void *ended)
{
    bool is_whole = end->kind == EVENT_SPAN;
    struct own_span *entry = span_stacks_find(stacks, track, end);
    if (!entry) /* what was within it is not known, and may have been counted */
        return is_whole ? MAX(end->span.self_ns, 0) : 0;
    struct own_span span = *entry;
    memcpy(ended, entry, stacks->entry_size);
    span_stacks_remove(stacks, track, entry);

    int64_t duration_ns = is_whole ? end->time_ns - end->span.start_ns : 0;
    bool nests = is_whole && !(end->flags & SPAN_DETACHED);
    struct own_span *outer =
        span_stacks_find(stacks, track, &(struct event){EVENT_ABANDON, .span.id = span.outer_id});
    if (outer)
        saturating_add(&outer->inner_ns, nests ? duration_ns : span.inner_ns);
    return MAX(duration_ns - span.inner_ns, 0);
}
