#include "analysis/why/source.h"

#include "base/array.h"

bool arg_spells_integer(const struct arg *arg, int64_t *value)
{
    enum { MAX_DIGITS = 18 };
    if (arg->type == ARG_DOUBLE) {
        bool is_whole = arg->real > -(double)JOB_ID_LIMIT && arg->real < (double)JOB_ID_LIMIT &&
                        arg->real == (double)(int64_t)arg->real;
        *value = is_whole ? (int64_t)arg->real : *value;
        return is_whole;
    }
    if (arg->type != ARG_STRING || !arg->string.size || arg->string.size > MAX_DIGITS)
        return false;
    int64_t number = 0;
    for (size_t i = 0; i < arg->string.size; i++) {
        unsigned digit = (unsigned)(arg->string.data[i] - '0');
        if (digit > 9)
            return false;
        number = number * 10 + digit;
    }
    *value = number;
    return true;
}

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
