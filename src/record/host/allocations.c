#include "record/host/allocations.h"

#include "base/clock.h"
#include "record/host/host_allocator.h"
#include "record/host/ledger.h"
#include "record/host/producer.h"
#include "record/host/switches.h"
#include "record/host/tool_counters.h"

/* A total has a count of its changes above it, so that one that has come back to the same value
 * is still seen to have changed. */
#define TOTAL_LIMIT (((uint64_t)1 << 48) - 1)

static _Atomic opscope_name devices[LEDGER_MAX_DEVICES];

static struct {
    _Alignas(64) _Atomic uint64_t word;
} totals[LEDGERS][LEDGER_MAX_DEVICES];

opscope_name allocations_device(unsigned device)
{
    return device < LEDGER_MAX_DEVICES
               ? atomic_load_explicit(&devices[device], memory_order_relaxed)
               : 0;
}

/* LEDGER_MAX_DEVICES if it has no number. */
static unsigned device_of(opscope_name memory, bool may_add)
{
    unsigned device = 0;
    for (; device < LEDGER_MAX_DEVICES; device++) {
        opscope_name known = allocations_device(device);
        if (!known && !may_add)
            return LEDGER_MAX_DEVICES;
        if ((!known && atomic_compare_exchange_strong(&devices[device], &known, memory)) ||
            known == memory)
            break;
    }
    return device;
}

/* The stamp is taken between reading the total and changing it, so the samples of all threads are
 * in time as they are in value, with no lock. A dropped event still changes the total. */
static void record_change(struct producer *self, enum owner owner, const struct block *block,
                          bool is_free)
{
    _Atomic uint64_t *word = &totals[owner][block->device].word;
    uint64_t before = *word, total;
    struct record *record = producer_reserve(self, ALLOCATION_RECORDS, 1U << owner, false);
    for (;;) {
        total = before & TOTAL_LIMIT;
        total = is_free ? total - MIN(total, block->requested)
                        : MIN(total + block->requested, TOTAL_LIMIT);
        if (atomic_compare_exchange_strong(word, &before, ((before | TOTAL_LIMIT) + 1) | total))
            break;
        if (record)
            record->ticks = ordered_ticks(self->uses_cpu_counter);
    }
    if (!record)
        return;
    uint64_t name = allocations_device(block->device) & NAME_INDEX_MASK;
    record->word = record_word(is_free ? RECORD_FREE : RECORD_ALLOCATION, 1U << owner,
                               (uint64_t)block->scope << NAME_INDEX_BITS | name);
    struct block_operand operand = {
        .address = block->address,
        .total = total,
        .bytes = block->requested,
        .spare_bytes = is_free ? 0 : MIN(block->actual - block->requested, MAX_SPARE_BYTES),
        .label = block->label,
        .is_reused = block->is_reused};
    memcpy(record + 1, &operand, sizeof operand);
    producer_commit(self, ALLOCATION_RECORDS);
}

/* Frees from while the capture was not looking come first, or the total would be too high. */
static void catch_up(struct producer *self, enum owner owner)
{
    struct block block;
    while (ledger_take_put_off(owner, &block))
        record_change(self, owner, &block, true);
}

/* False within another of these calls: the kernel's wrappers may be someone's allocator hooks. */
static bool enter(struct producer *self)
{
    if (self->is_in_allocation || !hot_page.is_ours)
        return false;
    self->is_in_allocation = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static void leave(struct producer *self)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->is_in_allocation = false;
}

static void add(struct producer *self, enum owner owner, const struct block *block)
{
    struct block replaced;
    catch_up(self, owner);
    if (block->device == LEDGER_MAX_DEVICES || !ledger_add(owner, block, &replaced)) {
        producer_count_drop(1U << owner);
        return;
    }
    if (replaced.requested)
        record_change(self, owner, &replaced, true);
    record_change(self, owner, block, false);
}

/* It notes the total again if that has moved on, or another thread's later one would be lost. */
static void change_for_tools(unsigned device, uint64_t added, uint64_t removed)
{
    _Atomic uint64_t *word = &totals[LEDGER_OF_TOOLS][device].word;
    uint64_t total = atomic_fetch_add(word, added - removed) + added - removed, noted;
    do
        tool_counters_note(allocations_device(device), (double)(noted = total));
    while ((total = *word) != noted);
}

/* The caller may be a hook of any library's, so it is enough that there is such an allocator. */
static void send_to_tools(const struct producer *self)
{
    if (!host_allocator_exists() && !self->allocates_for_profiler)
        tool_counters_send(NULL);
}

void opscope_allocated(opscope_name memory, const void *address, size_t requested, size_t actual,
                       bool from_pool, opscope_name label)
{
    unsigned route = route_of(memory) & (OWNER_BITS | ROUTE_TOOLS);
    if (!route || !requested)
        return;
    struct producer *self = producer_self();
    if (self->allocates_for_profiler || !enter(self))
        return;
    struct block block = {.address = (uintptr_t)address,
                          .requested = MIN(requested, TOTAL_LIMIT),
                          .actual = MIN(MAX(actual, requested), TOTAL_LIMIT),
                          .scope = self->memory_scope & NAME_INDEX_MASK,
                          .device = device_of(memory, true),
                          .label = label & NAME_INDEX_MASK,
                          .is_reused = from_pool};
    for (int owner = 0; owner < OWNERS; owner++)
        if (route >> owner & 1)
            add(self, owner, &block);
    struct block replaced;
    bool is_shown = route & ROUTE_TOOLS && block.device < LEDGER_MAX_DEVICES &&
                    ledger_add(LEDGER_OF_TOOLS, &block, &replaced);
    if (is_shown)
        change_for_tools(block.device, block.requested, replaced.requested);
    leave(self);
    if (is_shown)
        send_to_tools(self);
}

void opscope_freed(opscope_name memory, const void *address, bool to_pool)
{
    if (!ledger_is_used(OWNER_PROGRAM) && !ledger_is_used(OWNER_RUN) &&
        !ledger_is_used(LEDGER_OF_TOOLS))
        return;
    struct producer *self = producer_self();
    struct block block = {.address = (uintptr_t)address, .device = device_of(memory, false)};
    if (block.device == LEDGER_MAX_DEVICES || !enter(self))
        return;
    /* The drain must never wait for room in the journal. */
    unsigned owners = self->allocates_for_profiler ? 0 : route_of(memory);
    for (int owner = 0; owner < OWNERS; owner++) {
        unsigned flags =
            (to_pool ? LEDGER_TO_POOL : 0) | (owners >> owner & 1 ? 0 : LEDGER_PUT_OFF);
        if (ledger_is_used(owner) &&
            (block.requested = ledger_remove(owner, block.device, block.address, flags))) {
            catch_up(self, owner);
            record_change(self, owner, &block, true);
        }
    }
    uint64_t shown = ledger_is_used(LEDGER_OF_TOOLS)
                         ? ledger_remove(LEDGER_OF_TOOLS, block.device, block.address, 0)
                         : 0;
    if (shown)
        change_for_tools(block.device, 0, shown);
    leave(self);
    if (shown)
        send_to_tools(self);
}

void allocations_catch_up(enum owner owner)
{
    struct producer *self = producer_self();
    if (!self->allocates_for_profiler && enter(self)) {
        catch_up(self, owner);
        leave(self);
    }
}

opscope_name opscope_set_memory_scope(opscope_name scope)
{
    struct producer *self = producer_self();
    opscope_name before = self->memory_scope;
    self->memory_scope = scope;
    return before;
}

bool allocations_set_own(bool are_own)
{
    struct producer *self = producer_self();
    bool before = self->allocates_for_profiler;
    self->allocates_for_profiler = are_own;
    return before;
}

void allocations_forget(enum owner owner)
{
    ledger_forget(owner);
    for (unsigned device = 0; allocations_device(device); device++)
        totals[owner][device].word = 0;
}

/* A child's counters are of its own blocks. If a signal handler forked, the ledger may be in use.
 */
void allocations_after_fork(void)
{
    for (int owner = 0; owner < LEDGERS && !producer_self()->is_in_allocation; owner++)
        allocations_forget(owner);
}
