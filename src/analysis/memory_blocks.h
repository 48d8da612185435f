/* The blocks that one process has live on one device, by address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "analysis/memory.h"

struct live_block {
    uint64_t address;
    int64_t bytes;                /* 0 in an empty slot */
    uint32_t tallies[BY_PROCESS]; /* where it is counted, in each of the other groupings */
};

/* All zero is empty. */
struct live_blocks {
    struct live_block *slots;
    size_t capacity;
    size_t count;
    uint64_t seed; /* or a file could be made whose addresses all collide */
};

struct live_block *live_blocks_find(const struct live_blocks *blocks, uint64_t address);

/* Its address must not be there, and its size not 0. False if there is no memory. */
bool live_blocks_add(struct live_blocks *blocks, struct live_block block);

/* A block from later in its cluster may move into the slot. */
void live_blocks_remove(struct live_blocks *blocks, struct live_block *block);

void live_blocks_free(struct live_blocks *blocks);
