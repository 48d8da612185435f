#include "analysis/why/source.h"

#include "base/array.h"

void pending_push(struct graph *graph, struct pending *pending, uint64_t order, uint32_t value)
{
    if (ARRAY_RESERVE(pending->entries, pending->capacity, pending->count + 1))
        pending->entries[pending->count++] = (struct pending_entry){order, value};
    else
        graph->out_of_memory = true;
}

size_t pending_take(struct pending *pending, const struct source_span *span)
{
    size_t before = pending->count;
    while (span->nests && pending->count &&
           pending->entries[pending->count - 1].order >= span->order)
        pending->count--;
    return before - pending->count;
}
