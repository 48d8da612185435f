/* Sorts more records than fit in memory. They have one size, and begin with their key: some
 * uint64_t words, of which the first counts most. Records with equal keys keep their order.
 *
 * What exceeds the budget goes to a nameless file in $TMPDIR. Input that is made of sorted
 * stretches, as a trace is, costs little more than copying it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct sorter;

/* `record_size` is a multiple of 8. Memory is taken as it is needed, up to `budget_bytes` or the
 * room for a few records, whichever is more. NULL if there is no memory. */
struct sorter *sorter_create(size_t record_size, size_t key_words, size_t budget_bytes);
void sorter_destroy(struct sorter *sorter);

/* Copies the record. After a failure it does nothing, so a caller may check once, at the end. */
void sorter_add(struct sorter *sorter, const void *record);

/* The next record in order, valid until the next call. NULL at the end, or after a failure.
 * Nothing may be added once this has been called. */
const void *sorter_next(struct sorter *sorter);

/* False if records were lost, for want of memory or of room on disk. */
bool sorter_check(const struct sorter *sorter, struct error *error);

/* A key word that sorts as a signed number does. */
static inline uint64_t sorter_key_of_signed(int64_t value)
{
    return (uint64_t)value ^ (uint64_t)1 << 63;
}
