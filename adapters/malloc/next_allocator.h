/* The allocator that the program would have had without us: the C library's, or a preloaded one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);

    size_t (*usable_size)(void *block); /* 0 if it cannot tell */
};

/* The first call looks it up. That may itself allocate, which gets early blocks. */
const struct allocator *next_allocator(void);

/* An early block is never freed, and must not reach the allocator. */
bool is_early_block(const void *block);

/* realloc() for one. */
void *move_early_block(const void *block, size_t size);

/* Whether both are in one library. */
bool are_neighbours(const void *function, const void *other);
