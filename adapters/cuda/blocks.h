/* The memory that the program has from CUDA. It is followed while recording is paused too, so the
 * total is always whole. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum block_kind {
    BLOCK_DEVICE, /* from cudaMalloc and its like, whose cudaFree waits for the device */
    BLOCK_POOLED, /* from a stream's pool, or mapped: freeing it does not wait */
    BLOCK_PINNED  /* on the host, and in no counter */
};

struct block {
    uintptr_t start;
    size_t size;
    const void *context;
    uint32_t device;
    enum block_kind kind;
};

void blocks_add(struct block block);

/* Removes every block that overlaps these bytes. */
void blocks_remove(uintptr_t start, size_t size);
void blocks_remove_context(const void *context);

/* Whether a block holds this address, and if so of which kind. */
bool blocks_find(uintptr_t address, enum block_kind *kind);
