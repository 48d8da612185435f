#include "base/hash.h"

#include <stdlib.h>

static void place(struct hash_slot *slots, size_t capacity, struct hash_slot slot)
{
    size_t at = slot.hash & (capacity - 1);
    while (slots[at].position_plus_one)
        at = (at + 1) & (capacity - 1);
    slots[at] = slot;
}

bool hash_index_add(struct hash_index *index, uint64_t hash, uint32_t position)
{
    if (index->count * 2 >= index->capacity) {
        size_t capacity = MAX(index->capacity * 2, 64);
        struct hash_slot *slots = calloc(capacity, sizeof *slots);
        if (!slots)
            return false;
        for (size_t i = 0; i < index->capacity; i++)
            if (index->slots[i].position_plus_one)
                place(slots, capacity, index->slots[i]);
        free(index->slots);
        index->slots = slots;
        index->capacity = capacity;
    }
    place(index->slots, index->capacity, (struct hash_slot){(uint32_t)hash, position + 1});
    index->count++;
    return true;
}

void hash_index_free(struct hash_index *index)
{
    free(index->slots);
    *index = (struct hash_index){0};
}
