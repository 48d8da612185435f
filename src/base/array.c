#include "base/array.h"

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

bool array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size)
{
    size_t wanted = MAX(needed, MAX(*capacity * 2, 4));
    char *items;
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (wanted - *capacity) * item_size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}
