#include "analysis/memory_blocks.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"

enum { FIRST_CAPACITY = 16 };

static size_t home_of(const struct live_blocks *blocks, uint64_t address)
{
    return hash_mix(blocks->seed, address) & (blocks->capacity - 1);
}

/* The address's slot, or the empty one where it would go. */
static struct live_block *slot_for(const struct live_blocks *blocks, uint64_t address)
{
    size_t at = home_of(blocks, address);
    while (blocks->slots[at].bytes && blocks->slots[at].address != address)
        at = (at + 1) & (blocks->capacity - 1);
    return &blocks->slots[at];
}

struct live_block *live_blocks_find(const struct live_blocks *blocks, uint64_t address)
{
    struct live_block *slot = blocks->count ? slot_for(blocks, address) : NULL;
    return slot && slot->bytes ? slot : NULL;
}

static bool grow(struct live_blocks *blocks)
{
    struct live_blocks larger = {.capacity = MAX(blocks->capacity * 2, FIRST_CAPACITY),
                                 .count = blocks->count,
                                 .seed = blocks->seed ? blocks->seed : os_random_id()};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < blocks->capacity; i++)
        if (blocks->slots[i].bytes)
            *slot_for(&larger, blocks->slots[i].address) = blocks->slots[i];
    free(blocks->slots);
    *blocks = larger;
    return true;
}

bool live_blocks_add(struct live_blocks *blocks, struct live_block block)
{
    if (blocks->count * 3 >= blocks->capacity * 2 && !grow(blocks))
        return false;
    *slot_for(blocks, block.address) = block;
    blocks->count++;
    return true;
}

void live_blocks_remove(struct live_blocks *blocks, struct live_block *block)
{
    size_t mask = blocks->capacity - 1, hole = (size_t)(block - blocks->slots);
    for (size_t at = (hole + 1) & mask; blocks->slots[at].bytes; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(blocks, blocks->slots[at].address)) & mask;
        if (from_home >= ((at - hole) & mask)) {
            blocks->slots[hole] = blocks->slots[at];
            hole = at;
        }
    }
    blocks->slots[hole].bytes = 0;
    blocks->count--;
}

void live_blocks_free(struct live_blocks *blocks)
{
    free(blocks->slots);
    *blocks = (struct live_blocks){.seed = blocks->seed};
}
