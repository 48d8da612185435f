/* Growth for arrays kept as a pointer and a capacity. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes room for `needed` items. New room is zeroed. On failure the array is as it was. */
#define ARRAY_RESERVE(items, capacity, needed) \
    ((size_t)(needed) <= (capacity) || array_grow(&(items), &(capacity), needed, sizeof *(items)))

bool array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);
