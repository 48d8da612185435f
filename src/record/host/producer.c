/* The hot path. It is alone in this file, which is compiled for it (see CMakeLists.txt). */
#define OPSCOPE_NO_INLINE
#include "record/host/producer.h"

#include "base/clock.h"
#include "record/host/switches.h"

static _Thread_local struct producer own = {.offset = sizeof(struct chunk)};

/* Hiding where the pointer came from stops the compiler from looking it up again at each use. */
static ALWAYS_INLINE struct producer *find_self(void)
{
    struct producer *self = &own;
    __asm__("" : "+r"(self));
    return self;
}

struct producer *producer_self(void)
{
    return find_self();
}

static ALWAYS_INLINE char *thread_pointer(void)
{
#if defined(__x86_64__)
    char *pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

/* Insisting on static TLS could make dlopen() fail. But the loader nearly always grants it, and
 * then the state is at one offset from every thread's pointer, and needs no call to find. Only
 * static TLS lies within the thread's own stack mapping, between this frame and just past that
 * pointer. */
void producer_learn_offset(void)
{
    enum { ABOVE_POINTER_BYTES = 1024 }; /* less than the control block or the loader's reserve */
    uintptr_t self = (uintptr_t)find_self(), pointer = (uintptr_t)thread_pointer();
    if (self > (uintptr_t)__builtin_frame_address(0) && self < pointer + ABOVE_POINTER_BYTES)
        hot_page.producer_offset = (intptr_t)(self - pointer);
}

/* The thread is marked busy before the offset is read, so a signal handler either finishes its
 * record before we look, or sees the mark and keeps out. If it moved to another chunk just before
 * the mark, `limit` is stale, but limits only grow. */
static ALWAYS_INLINE bool append(struct producer *self, uint64_t word, uint32_t limit)
{
    self->fast_limit = PRODUCER_BUSY;
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t offset = self->offset;
    if (UNLIKELY(offset >= limit))
        return false;
    struct chunk *chunk = self->chunk;
    struct record *record = (struct record *)(void *)((char *)chunk + offset);
    self->offset = offset += sizeof *record;
    record->word = word;
    record->ticks = cpu_counter();
    /* Release: pairs with the acquire in view_chunk(), which then sees the whole record. */
    atomic_store_explicit(&chunk->committed, offset, memory_order_release);
    return true;
}

static ALWAYS_INLINE void leave(struct producer *self, uint32_t limit)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->fast_limit = limit;
}

static ALWAYS_INLINE opscope_span begin(struct producer *self, opscope_name name)
{
    uint64_t owners = route_of(name);
    if (UNLIKELY(owners - 1 >= OWNER_BITS))
        return producer_begin_slowly(name);
    uint32_t limit = self->fast_limit;
    /* The shift drops the name's class, and leaves the kind at RECORD_BEGIN. */
    if (UNLIKELY(!append(self, (name << RECORD_PAYLOAD_SHIFT) + owners, limit))) {
        leave(self, limit);
        return producer_begin_slowly(name);
    }
    opscope_span span = {{self->end_word + owners, self->identity}};
    self->end_word += 1 << RECORD_PAYLOAD_SHIFT;
    leave(self, limit);
    return span;
}

static ALWAYS_INLINE void end(struct producer *self, opscope_span span)
{
    if (LIKELY(span.opaque[1] == self->identity)) {
        uint32_t limit = self->fast_limit;
        bool is_done = append(self, span.opaque[0], limit);
        leave(self, limit);
        if (LIKELY(is_done))
            return;
    }
    producer_end_slowly(span);
}

static NOINLINE opscope_span begin_without_offset(opscope_name name)
{
    return begin(find_self(), name);
}

static NOINLINE void end_without_offset(opscope_span span)
{
    if (atomic_load_explicit(&hot_page.is_ours, memory_order_relaxed))
        end(find_self(), span);
}

static ALWAYS_INLINE intptr_t known_offset(void)
{
    return atomic_load_explicit(&hot_page.producer_offset, memory_order_relaxed);
}

opscope_span opscope_private_begin(opscope_name name)
{
    intptr_t offset = known_offset();
    if (UNLIKELY(!offset))
        return begin_without_offset(name);
    return begin((struct producer *)(void *)(thread_pointer() + offset), name);
}

void opscope_private_end(opscope_span span)
{
    intptr_t offset = known_offset();
    if (UNLIKELY(!offset))
        end_without_offset(span);
    else
        end((struct producer *)(void *)(thread_pointer() + offset), span);
}

/* The header's inline functions, for callers that cannot use those. */

bool opscope_enabled(opscope_name name)
{
    return (__atomic_load_n(&opscope_private_mask, __ATOMIC_RELAXED) & name) != 0;
}

opscope_span opscope_begin(opscope_name name)
{
    return route_of(name) ? opscope_private_begin(name) : (opscope_span){{0, 0}};
}

void opscope_end(opscope_span span)
{
    if (span.opaque[0])
        opscope_private_end(span);
}
