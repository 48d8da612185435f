#include "event/span_stacks.h"

#include <stdlib.h>

#include "base/array.h"

/* One that ends out of turn stays as a hole, but is never the last. */
struct span_stack {
    uint64_t track_uid;
    char *entries;
    size_t capacity; /* in bytes */
    size_t count;
    size_t holes;
};

static struct span_stack *stack_of(const struct span_stacks *stacks, const struct track *track)
{
    struct span_stack *stack = track->slot < stacks->capacity ? &stacks->tracks[track->slot] : NULL;
    return stack && stack->track_uid == track->uid ? stack : NULL;
}

static struct stacked_span *entry_at(const struct span_stacks *stacks,
                                     const struct span_stack *stack, size_t at)
{
    return (struct stacked_span *)(void *)(stack->entries + at * stacks->entry_size);
}

void *span_stacks_push(struct span_stacks *stacks, const struct track *track,
                       const struct event *begin)
{
    if (!ARRAY_RESERVE(stacks->tracks, stacks->capacity, track->slot + 1))
        return NULL;
    struct span_stack *stack = &stacks->tracks[track->slot];
    if (stack->track_uid != track->uid) {
        stack->track_uid = track->uid;
        stack->count = stack->holes = 0;
    }
    if (!ARRAY_RESERVE(stack->entries, stack->capacity, (stack->count + 1) * stacks->entry_size))
        return NULL;
    struct stacked_span *entry = entry_at(stacks, stack, stack->count++);
    memset(entry, 0, stacks->entry_size);
    *entry = (struct stacked_span){begin->span.id, begin->time_ns, begin->name, false};
    return entry;
}

void *span_stacks_top(const struct span_stacks *stacks, const struct track *track)
{
    const struct span_stack *stack = stack_of(stacks, track);
    return stack && stack->count ? entry_at(stacks, stack, stack->count - 1) : NULL;
}

void *span_stacks_find(const struct span_stacks *stacks, const struct track *track,
                       const struct event *end)
{
    struct stacked_span *entry = span_stacks_top(stacks, track);
    if (!entry || (end->kind == EVENT_SPAN && end->flags & SPAN_REPORTED))
        return NULL;
    const struct span_stack *stack = stack_of(stacks, track);
    for (size_t low = 0, high = stack->count - 1; entry->id != end->span.id;) {
        if (low == high)
            return NULL;
        size_t middle = low + (high - low) / 2;
        entry = entry_at(stacks, stack, middle);
        if (entry->id < end->span.id)
            low = middle + 1;
        else
            high = middle;
    }
    return entry->has_ended ? NULL : entry;
}

void span_stacks_remove(struct span_stacks *stacks, const struct track *track, void *entry)
{
    struct span_stack *stack = stack_of(stacks, track);
    ((struct stacked_span *)entry)->has_ended = true;
    stack->holes++;
    while (stack->count && entry_at(stacks, stack, stack->count - 1)->has_ended) {
        stack->count--;
        stack->holes--;
    }
    if (stack->holes * 2 <= stack->count)
        return;
    size_t kept = 0;
    for (size_t at = 0; at < stack->count; at++)
        if (!entry_at(stacks, stack, at)->has_ended)
            memmove(entry_at(stacks, stack, kept++), entry_at(stacks, stack, at),
                    stacks->entry_size);
    stack->count = kept;
    stack->holes = 0;
}

void span_stacks_free(struct span_stacks *stacks)
{
    for (size_t i = 0; i < stacks->capacity; i++)
        free(stacks->tracks[i].entries);
    free(stacks->tracks);
    *stacks = (struct span_stacks){.entry_size = stacks->entry_size};
}
