/* The hot path. It is alone in this file, which is compiled for it (see CMakeLists.txt). */
#define OPSCOPE_NO_INLINE
#include "record/host/producer.h"

#include "base/clock.h"
#include "record/host/switches.h"

static _Thread_local struct producer own;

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

/* The flag goes up before the offset is read, so a signal handler either finishes its record
 * before we look, or sees the flag and keeps out. */
static ALWAYS_INLINE bool append(struct producer *self, uint64_t word)
{
    if (UNLIKELY(self->is_busy))
        return false;
    self->is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t offset = self->offset;
    if (UNLIKELY(offset >= self->fast_limit)) {
        self->is_busy = false;
        return false;
    }
    struct chunk *chunk = self->chunk;
    struct record *record = (struct record *)(void *)((char *)chunk + offset);
    self->offset = offset += sizeof *record;
    record->word = word;
    record->ticks = cpu_counter();
    /* Release: pairs with the acquire in view_chunk(), which then sees the whole record. */
    atomic_store_explicit(&chunk->committed, offset, memory_order_release);
    return true;
}

static ALWAYS_INLINE void leave(struct producer *self)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->is_busy = false;
}

opscope_span opscope_private_begin(opscope_name name)
{
    struct producer *self = find_self();
    unsigned owners = route_of(name);
    /* The shift drops the name's class, and leaves the kind at RECORD_BEGIN. */
    if (UNLIKELY(owners - 1 >= OWNER_BITS || !append(self, name << RECORD_PAYLOAD_SHIFT | owners)))
        return producer_begin_slowly(name);
    opscope_span span = {{self->end_word | owners, self->identity}};
    self->end_word += 1 << RECORD_PAYLOAD_SHIFT;
    leave(self);
    return span;
}

void opscope_private_end(opscope_span span)
{
    struct producer *self = find_self();
    if (LIKELY(span.opaque[1] == self->identity &&
               atomic_load_explicit(&hot_page.is_ours, memory_order_relaxed) &&
               append(self, span.opaque[0])))
        leave(self);
    else
        producer_end_slowly(span);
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
