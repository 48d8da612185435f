#include "record/host/ledger.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "record/host/lock.h"

enum { SHARD_BITS = 4, FIRST_CAPACITY = 64 };

/* It carries its own size, so that one pointer is all that a fork must see whole. */
struct block_list {
    size_t capacity; /* a power of two */
    size_t count;
    struct block blocks[];
};

struct shard {
    _Alignas(64) struct lock lock;
    _Atomic(struct block_list *) list;
};

struct ledger {
    struct shard tables[1 << SHARD_BITS]; /* open addressing */
    struct shard put_off;                 /* a stack. Its lock comes after a table's */
    _Alignas(64) _Atomic bool is_used;
};

static struct ledger ledgers[LEDGERS];

static size_t list_bytes(size_t capacity)
{
    return sizeof(struct block_list) + capacity * sizeof(struct block);
}

static struct block_list *list_create(size_t capacity)
{
    int saved_errno = errno;
    struct block_list *list = mmap(NULL, list_bytes(capacity), PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (list == MAP_FAILED)
        return NULL;
    list->capacity = capacity;
    return list;
}

static struct block_list *list_of(struct shard *shard)
{
    return atomic_load_explicit(&shard->list, memory_order_relaxed);
}

static void replace_list(struct shard *shard, struct block_list *list)
{
    int saved_errno = errno;
    struct block_list *old = atomic_exchange(&shard->list, list);
    if (old)
        munmap(old, list_bytes(old->capacity));
    errno = saved_errno;
}

static uint64_t hash_of(uint64_t address)
{
    return address * 0x9e3779b97f4a7c15;
}

static struct shard *table_for(enum owner owner, uint64_t address)
{
    return &ledgers[owner].tables[hash_of(address) >> (64 - SHARD_BITS)];
}

static size_t home_of(const struct block_list *table, uint64_t address)
{
    return hash_of(address) << SHARD_BITS >> (64 - __builtin_ctzll(table->capacity));
}

/* The block, or the empty place where it would go. */
static struct block *place_of(struct block_list *table, unsigned device, uint64_t address)
{
    for (size_t at = home_of(table, address);; at = (at + 1) & (table->capacity - 1)) {
        struct block *block = &table->blocks[at];
        if (!block->requested || (block->address == address && block->device == device))
            return block;
    }
}

static NOINLINE struct block_list *grow_table(struct shard *shard)
{
    struct block_list *old = list_of(shard);
    struct block_list *table = list_create(old ? 2 * old->capacity : FIRST_CAPACITY);
    if (!table)
        return NULL;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->blocks[i].requested)
            *place_of(table, old->blocks[i].device, old->blocks[i].address) = old->blocks[i];
    table->count = old ? old->count : 0;
    replace_list(shard, table);
    return table;
}

/* Moves later blocks back into the hole, so that no search ever has to pass a dead one. */
static void erase(struct block_list *table, struct block *block)
{
    size_t mask = table->capacity - 1, hole = (size_t)(block - table->blocks);
    for (size_t at = (hole + 1) & mask; table->blocks[at].requested; at = (at + 1) & mask) {
        if (((at - home_of(table, table->blocks[at].address)) & mask) >= ((at - hole) & mask)) {
            table->blocks[hole] = table->blocks[at];
            hole = at;
        }
    }
    table->blocks[hole].requested = 0;
    table->count--;
}

bool ledger_is_used(enum owner owner)
{
    return atomic_load_explicit(&ledgers[owner].is_used, memory_order_relaxed);
}

bool ledger_add(enum owner owner, const struct block *block, struct block *replaced)
{
    struct shard *shard = table_for(owner, block->address);
    replaced->requested = 0;
    if (!lock_acquire(&shard->lock))
        return false;
    struct block_list *table = list_of(shard);
    if (UNLIKELY(!table || table->count >= table->capacity / 4 * 3))
        table = grow_table(shard);
    if (table) {
        struct block *place = place_of(table, block->device, block->address);
        if (!place->requested)
            table->count++;
        else if (!place->is_pooled)
            *replaced = *place;
        *place = *block;
    }
    lock_release(&shard->lock);
    if (UNLIKELY(!ledger_is_used(owner)))
        ledgers[owner].is_used = true;
    return table != NULL;
}

static bool put_off(struct shard *shard, const struct block *block)
{
    if (!lock_acquire(&shard->lock))
        return false;
    struct block_list *old = list_of(shard), *stack = old;
    if (!old || old->count == old->capacity) {
        stack = list_create(old ? 2 * old->capacity : FIRST_CAPACITY);
        if (stack && old)
            memcpy(stack->blocks, old->blocks, (stack->count = old->count) * sizeof *block);
        if (stack)
            replace_list(shard, stack);
    }
    if (stack)
        stack->blocks[stack->count++] = *block;
    lock_release(&shard->lock);
    return stack != NULL;
}

bool ledger_take_put_off(enum owner owner, struct block *block)
{
    struct shard *shard = &ledgers[owner].put_off;
    if (LIKELY(!list_of(shard)) || !lock_acquire(&shard->lock))
        return false;
    struct block_list *stack = list_of(shard);
    if (stack)
        *block = stack->blocks[--stack->count];
    if (stack && !stack->count)
        replace_list(shard, NULL);
    lock_release(&shard->lock);
    return stack != NULL;
}

uint64_t ledger_remove(enum owner owner, unsigned device, uint64_t address, unsigned flags)
{
    struct shard *shard = table_for(owner, address);
    if (!lock_acquire(&shard->lock))
        return 0;
    struct block_list *table = list_of(shard);
    struct block *block = table ? place_of(table, device, address) : NULL;
    uint64_t size = block && !block->is_pooled ? block->requested : 0;
    /* With no room to put it off, it stays until its address is reused. */
    if (size && flags & LEDGER_PUT_OFF && !put_off(&ledgers[owner].put_off, block))
        block = NULL;
    if (block && block->requested) {
        if (flags & LEDGER_TO_POOL)
            block->is_pooled = true;
        else
            erase(table, block);
    }
    lock_release(&shard->lock);
    return flags & LEDGER_PUT_OFF ? 0 : size;
}

bool ledger_copy(enum owner owner, const bool is_chosen[LEDGER_MAX_DEVICES], struct block **blocks,
                 size_t *count)
{
    size_t capacity = 0;
    *blocks = NULL;
    *count = 0;
    for (size_t i = 0; i < COUNT_OF(ledgers[owner].tables);) {
        struct shard *shard = &ledgers[owner].tables[i];
        if (!lock_acquire(&shard->lock))
            return false;
        const struct block_list *table = list_of(shard);
        size_t needed = *count + (table ? table->count : 0);
        for (size_t at = 0; table && *blocks && needed <= capacity && at < table->capacity; at++)
            if (table->blocks[at].requested && is_chosen[table->blocks[at].device])
                (*blocks)[(*count)++] = table->blocks[at];
        lock_release(&shard->lock);
        /* Only now: malloc() may be waiting for that lock, with its own held. */
        if (needed <= capacity)
            i++;
        else if (!ARRAY_RESERVE(*blocks, capacity, 2 * needed))
            return false;
    }
    return true;
}

static void empty(struct shard *shard)
{
    if (lock_acquire(&shard->lock)) {
        replace_list(shard, NULL);
        lock_release(&shard->lock);
    }
}

void ledger_forget(enum owner owner)
{
    struct ledger *ledger = &ledgers[owner];
    ledger->is_used = false;
    for (size_t i = 0; i < COUNT_OF(ledger->tables); i++)
        if (list_of(&ledger->tables[i]))
            empty(&ledger->tables[i]);
    if (list_of(&ledger->put_off))
        empty(&ledger->put_off);
}
