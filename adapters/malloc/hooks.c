/* malloc() and its relatives for `opscope run --malloc`: each passes the call on, and tells the
 * recorder. A free is told before its address can be handed out again. */
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <opscope/adapter.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "next_allocator.h"

#define EXPORTED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

enum { MOVING_SLOTS = 509, MOVE_POLL_NS = 20000, MOVE_POLLS = 20000 };

static _Atomic opscope_name memory; /* 0 until the recorder is ready */
static uintptr_t recorder_start, recorder_size;
static bool is_pvalloc_foreign; /* jemalloc has none, so its blocks are the C library's */

/* Blocks that are inside realloc(), where it is not yet known whether they will be freed. */
static _Atomic(const void *) moving[MOVING_SLOTS];

/* Above 1, a call comes from the allocator or the recorder, and is not the program's. The other
 * models of thread-local storage may allocate. Volatile, as the compiler takes it that malloc()
 * reads nothing of ours. */
static _Thread_local volatile unsigned depth __attribute__((tls_model("initial-exec")));

static const struct allocator *enter(void)
{
    depth++;
    return next_allocator();
}

static opscope_name memory_to_tell(void)
{
    return depth == 1 ? atomic_load_explicit(&memory, memory_order_acquire) : 0;
}

static _Atomic(const void *) *moving_slot(const void *block)
{
    return &moving[(uintptr_t)block % MOVING_SLOTS];
}

static bool is_recorders_thread(void)
{
    char name[16];
    return prctl(PR_GET_NAME, name) == 0 && strcmp(name, "opscope") == 0;
}

/* Another thread's realloc() has let go of this address, and is about to say so. For that it may
 * need the recorder's thread, which therefore must not wait; its blocks are not recorded anyway.
 * The system call is made directly, since nanosleep() could cancel the thread inside malloc(). */
static void wait_for_move(const void *block)
{
    int saved_errno = errno;
    int polls = is_recorders_thread() ? 0 : MOVE_POLLS;
    while (*moving_slot(block) == block && polls-- > 0)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MOVE_POLL_NS}, NULL);
    errno = saved_errno;
}

static void tell_allocated(void *block, size_t size, bool is_measurable, const void *caller)
{
    opscope_name name = memory_to_tell();
    if (!block || !opscope_enabled(name) || (uintptr_t)caller - recorder_start < recorder_size)
        return;
    if (*moving_slot(block) == block)
        wait_for_move(block);
    size_t usable = is_measurable ? next_allocator()->usable_size(block) : 0;
    opscope_allocated(name, block, size, usable, false, 0);
}

static void tell_freed(const void *block)
{
    opscope_name name = memory_to_tell();
    if (name && block)
        opscope_freed(name, block, false);
}

static void *leave(void *block, size_t size, const void *caller)
{
    tell_allocated(block, size, true, caller);
    depth--;
    return block;
}

static void *resize(void *block, size_t size, const void *caller)
{
    const struct allocator *next = enter();
    if (is_early_block(block))
        return leave(move_early_block(block, size), size, caller);
    if (!block || !memory_to_tell())
        return leave(next->realloc(block, size), size, caller);

    /* A failure must leave the block's record as it was, so the free is told afterwards. If another
     * block has the slot, it is told first, and a failure tells of the block anew. */
    const void *vacant = NULL;
    bool has_slot = atomic_compare_exchange_strong(moving_slot(block), &vacant, block);
    if (!has_slot) {
        wait_for_move(block);
        tell_freed(block);
    }
    void *resized = next->realloc(block, size);
    bool has_failed = !resized && size;
    if (has_slot && !has_failed)
        tell_freed(block);
    if (has_slot)
        *moving_slot(block) = NULL;
    else if (has_failed)
        tell_allocated(block, next->usable_size(block), true, caller);
    return leave(resized, size, caller);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
EXPORTED void *malloc(size_t size)
{
    return leave(enter()->malloc(size), size, CALLER);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return leave(enter()->calloc(count, size), count * size, CALLER);
}

EXPORTED void *realloc(void *block, size_t size)
{
    return resize(block, size, CALLER);
}

EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return resize(block, total, CALLER);
    errno = ENOMEM;
    return NULL;
}

EXPORTED void free(void *block)
{
    if (!block || is_early_block(block))
        return;
    const struct allocator *next = enter();
    tell_freed(block);
    next->free(block);
    depth--;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    int cause = enter()->posix_memalign(block, alignment, size);
    leave(cause ? NULL : *block, size, CALLER);
    return cause;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return leave(enter()->aligned_alloc(alignment, size), size, CALLER);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    return leave(enter()->memalign(alignment, size), size, CALLER);
}

EXPORTED void *valloc(size_t size)
{
    return leave(enter()->valloc(size), size, CALLER);
}

EXPORTED void *pvalloc(size_t size)
{
    void *block = enter()->pvalloc(size);
    tell_allocated(block, size, !is_pvalloc_foreign, CALLER);
    depth--;
    return block;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static int find_recorder(struct dl_phdr_info *object, size_t size, void *code)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)code - start < segment->p_memsz) {
            recorder_start = start;
            recorder_size = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

/* The hooks may not start the recorder's thread, and this is the child's only other chance. The
 * recorder's handler and the allocator's were registered earlier, so they have run. */
static void after_fork_in_child(void)
{
    for (size_t i = 0; i < MOVING_SLOTS; i++)
        moving[i] = NULL;
    depth++;
    if (opscope_adapter_wants() & (OPSCOPE_WANTS_MEMORY | OPSCOPE_WANTS_ADAPTERS_READY))
        opscope_adapter_settle();
    depth--;
}

__attribute__((constructor)) static void on_load(void)
{
    int saved_errno = errno;
    const struct allocator *next = enter();
    next->free(next->malloc(1)); /* an allocator may register for fork at its first use */
    is_pvalloc_foreign = !are_neighbours(next->pvalloc, next->malloc);
    dl_iterate_phdr(find_recorder, opscope_adapter_settle);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    memory = opscope_adapter_intern_malloc();
    depth--;
    errno = saved_errno;
}
