#include "next_allocator.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { EARLY_BYTES = 16384, EARLY_ALIGNMENT = alignof(max_align_t) };

static alignas(max_align_t) char early_blocks[EARLY_BYTES];
static size_t early_used;

/* Needs no lock: the first call comes before there is a second thread, as making one allocates. */
static _Atomic(const struct allocator *) current;

static void *early_malloc(size_t size)
{
    if (size >= EARLY_BYTES - early_used)
        return NULL;
    void *block = early_blocks + early_used;
    early_used += (size / EARLY_ALIGNMENT + 1) * EARLY_ALIGNMENT;
    return block;
}

static void *early_calloc(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : early_malloc(total);
}

static void *early_realloc(void *none, size_t size)
{
    return none ? NULL : early_malloc(size);
}

static void early_free(void *block)
{
    (void)block;
}

static size_t unknown_size(void *block)
{
    (void)block;
    return 0;
}

bool is_early_block(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_blocks < EARLY_BYTES;
}

/* Its size was not kept, but copying some of its neighbours too does no harm. */
void *move_early_block(const void *block, size_t size)
{
    size_t most = (size_t)(early_blocks + early_used - (const char *)block);
    void *moved = next_allocator()->malloc(size);
    return moved ? memcpy(moved, block, size < most ? size : most) : NULL;
}

bool are_neighbours(const void *function, const void *other)
{
    Dl_info a, b;
    return dladdr(function, &a) && dladdr(other, &b) && a.dli_fbase == b.dli_fbase;
}

static __attribute__((noinline, cold)) const struct allocator *look_up(void)
{
    static const struct allocator early = {early_malloc, early_calloc, early_realloc, early_free,
                                           .usable_size = unknown_size};
    static struct allocator next;
    current = &early;
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.free = dlsym(RTLD_NEXT, "free");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next.memalign = dlsym(RTLD_NEXT, "memalign");
    next.valloc = dlsym(RTLD_NEXT, "valloc");
    next.pvalloc = dlsym(RTLD_NEXT, "pvalloc");
    next.usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
    /* The C library's would misread another allocator's blocks. */
    if (!are_neighbours(next.usable_size, next.malloc))
        next.usable_size = unknown_size;
    current = &next;
    return &next;
}

const struct allocator *next_allocator(void)
{
    const struct allocator *found = atomic_load_explicit(&current, memory_order_acquire);
    return found ? found : look_up();
}
